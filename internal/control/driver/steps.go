package driver

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"example.com/ebb/internal/core/model"
)

// step takes an instance through one step that its flavor, a hook or both have a part in. On the
// way in the flavor goes first, and on the way out the hook, while the member is still there.
func (j *job) step(ctx context.Context, result *model.Result) error {
	spec := j.group.Spec
	var parts []func(context.Context, *model.Result) error
	if spec.FlavorTakes(j.Op, j.Instance) {
		parts = append(parts, j.flavorStep)
	}
	if spec.HookTakes(j.Op, j.Instance) {
		parts = append(parts, j.hookStep)
	}
	if j.Op == model.OpDrain || j.Op == model.OpLeave {
		slices.Reverse(parts)
	}
	if err := j.markDraining(ctx); err != nil {
		return err
	}
	for _, part := range parts {
		if err := part(ctx, result); err != nil {
			return err
		}
	}
	return nil
}

// markDraining gives a leaver the files that say so, before each call of its drain.
func (j *job) markDraining(ctx context.Context) error {
	switch in := j.Instance; {
	case j.Op != model.OpDrain || in.Mode.NoSurvivors() || !j.group.SpecOf(in).FilesUse("Draining"):
		return nil
	case in.Mode == model.Graceful:
		return j.refresh(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_ = j.refresh(ctx) // it may be down, and its machine too
	return nil
}

func (j *job) flavorStep(ctx context.Context, result *model.Result) error {
	c, in := j.cluster(), j.Instance.Info()
	switch j.Op {
	case model.OpEnroll:
		return withFlavor(j, func(f model.Enroller) (err error) {
			result.Membership, err = f.Enroll(ctx, c, in)
			return err
		})
	case model.OpJoin:
		return withFlavor(j, func(f model.Flavor) (err error) {
			result.Membership, err = f.Join(ctx, c, in)
			return err
		})
	case model.OpCanLeave:
		return withFlavor(j, func(f model.Flavor) error { return f.CanLeave(ctx, c, in) })
	case model.OpHandoff:
		return withFlavor(j, func(f model.LeaderMover) error { return f.Handoff(ctx, c, in, j.Successor.Info()) })
	case model.OpDrain:
		return withFlavor(j, func(f model.Drainer) error {
			left, err := f.Drain(ctx, c, in)
			if result.Remaining += left; left > 0 && answerOf(err) == answerNotYet {
				result.Message, err = err.Error(), nil
			}
			return err
		})
	case model.OpUndrain:
		return withFlavor(j, func(f model.Drainer) error { return f.Undrain(ctx, c, in) })
	case model.OpLeave:
		return withFlavor(j, func(f model.Flavor) error { return f.Leave(ctx, c, in) })
	case model.OpHasLeft:
		return withFlavor(j, func(f model.Flavor) error { return f.HasLeft(ctx, c, in) })
	case model.OpQuiesce:
		return withFlavor(j, func(f model.Quiescer) error { return f.Quiesce(ctx, c, in) })
	case model.OpRejoin:
		return withFlavor(j, func(f model.Quiescer) error { return f.Rejoin(ctx, c, in) })
	default:
		return fmt.Errorf("a flavor has no step %s", j.Op)
	}
}

// withFlavor calls use if the group's flavor is a T. Any other has nothing to do.
func withFlavor[T any](j *job, use func(T) error) error {
	flavor, err := j.flavor(j.group.Spec.Flavor)
	if able, ok := flavor.(T); ok && err == nil {
		return use(able)
	}
	return err
}

func (j *job) tend(ctx context.Context) error {
	return withFlavor(j, func(f model.Tender) error { return f.Tend(ctx, j.cluster()) })
}

func (j *job) removeStray(ctx context.Context) error {
	flavor, err := j.flavor(j.group.Spec.Flavor)
	if err != nil {
		return err
	}
	remover, ok := flavor.(model.StrayRemover)
	if !ok {
		return model.Refusef("the %s flavor cannot remove a member that is not an instance", j.group.Spec.Flavor.Type)
	}
	return remover.RemoveStray(ctx, j.cluster(), j.group.RemoveMember)
}

func (j *job) canDestroy(ctx context.Context) error {
	provider, s, err := j.locate(j.Instance)
	if checker, ok := provider.(model.DestroyChecker); ok && err == nil {
		return checker.CanDestroy(ctx, s, j.group.Spec)
	}
	return err
}

// dial connects to a port of an instance, through its provider if that is the only way.
func (j *job) dial(ctx context.Context, in *model.Instance, port int) (net.Conn, error) {
	provider, s, err := j.locate(in)
	if err != nil {
		return nil, err
	}
	if dialer, ok := provider.(model.Dialer); ok {
		return dialer.Dial(ctx, s, port)
	}
	if in.Address == "" { // an empty host would mean this machine
		return nil, fmt.Errorf("%s has no address", in.Name)
	}
	var direct net.Dialer
	return direct.DialContext(ctx, "tcp", net.JoinHostPort(in.Address, strconv.Itoa(port)))
}

// refresh writes an instance's files, and has it read them.
func (j *job) refresh(ctx context.Context) error {
	provider, s, err := j.locate(j.Instance)
	if err != nil {
		return err
	}
	if refresher, ok := provider.(model.Refresher); ok && (s.Spec.HasFiles() || j.group.Credentials.Round > 0) {
		if err := j.equip(provider, s); err != nil {
			return err
		}
		if err := refresher.Refresh(ctx, s); err != nil {
			return err
		}
	}
	if err := j.reload(ctx); err != nil || !j.group.Spec.Flavored() {
		return err
	}
	return withFlavor(j, func(f model.FileReloader) error { return f.ReloadFiles(ctx, j.cluster(), j.Instance.Info()) })
}

// sync refreshes an instance's files, and tells it which peers have gone and come.
func (j *job) sync(ctx context.Context) error {
	s, err := j.subject(j.Instance)
	if err == nil {
		err = j.refresh(ctx)
	}
	if err != nil {
		return err
	}
	peers := j.Scene.LinkPeers()
	if err := j.tell(ctx, s, model.OpLinkDeparted, s.Told, peers); err != nil {
		return err
	}
	return j.tell(ctx, s, model.OpLinkJoined, peers, s.Told)
}

// tell runs a link hook for each of peers that is not surely among others.
func (j *job) tell(ctx context.Context, s *model.Subject, op model.Op, peers, others []model.LinkPeer) error {
	if !j.group.Spec.HasHook(op) {
		return nil
	}
	for _, peer := range peers {
		if slices.ContainsFunc(others, func(other model.LinkPeer) bool { return other.ID == peer.ID && !other.Unsure }) {
			continue
		}
		env := []string{"EBB_PEER=" + peer.Name, "EBB_PEER_GROUP=" + peer.Group, "EBB_PEER_ID=" + peer.ID, "EBB_PEER_ADDRESS=" + peer.Address}
		if err := j.hook(ctx, op, s, env...); err != nil {
			return err
		}
	}
	return nil
}
