package adopt_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/adopt"
	"example.com/ebb/internal/core/model"
)

// world is a stand-in for a provider that lists instances by their machine, and for a flavor whose
// cluster is all that run but the outcast.
type world struct {
	model.Flavor
	adopt.World
	// on maps the address of a machine to its instances. The controller's is "".
	on      map[string][]model.Listed
	silent  []string
	outcast string
	started int
	fault   error
}

func (w *world) List(_ context.Context, scene *model.Scene) (listed []model.Listed, _ error) {
	hosts, ok := scene.Sibling(scene.Group.Spec.Hosts)
	if !ok {
		return slices.Clone(w.on[""]), w.fault
	}
	for _, host := range hosts.Serving() {
		if slices.Contains(w.silent, host.Address) {
			listed = append(listed, model.Unseen(host.ID, nil, errors.New(host.Address+" is down"))...)
		}
		for _, l := range w.on[host.Address] {
			l.Host = host.ID
			listed = append(listed, l)
		}
	}
	return listed, nil
}

func (w *world) WithFlavor(_ context.Context, scene *model.Scene, use func(model.Flavor, *model.Cluster) error) error {
	return use(w, &model.Cluster{Members: model.Infos(scene.Instances)})
}

func (w *world) Do(_ context.Context, call *model.Call) model.Result {
	if call.Op == model.OpStart {
		w.started++
	}
	return model.Result{Outcome: model.Done}
}

func (w *world) Recognize(_ context.Context, c *model.Cluster) (model.Census, error) {
	census := model.Census{ClusterID: "c", Members: map[string]model.Membership{}}
	for _, in := range c.Members {
		if in.Name != w.outcast {
			census.Members[in.ID] = model.Membership{Member: "m" + in.Name}
		}
	}
	return census, nil
}

func stray(number int, presence model.Presence) model.Listed {
	in := &model.Instance{
		Name: fmt.Sprint("db-", number), Number: number, Ports: map[string]int{"client": 7000 + number},
		Volumes: map[string]model.Attachment{"data": {ID: fmt.Sprintf("%020x", 100+number), Path: fmt.Sprint("/v", number)}},
	}
	return model.Listed{ID: fmt.Sprintf("%020x", 50-number), Name: in.Name, Presence: presence, Manifest: in.Manifest()}
}

func search(size int, listed ...model.Listed) (adopt.Search, *world, *model.GroupSpec) {
	spec := &model.GroupSpec{Size: size, Revision: "r", Ports: map[string]int{"client": 0}, Volumes: map[string]model.VolumeSpec{"data": {}}}
	w := &world{on: map[string][]model.Listed{"": listed}}
	return adopt.Search{World: w, Stack: &model.StackSpec{Name: "s", Groups: map[string]*model.GroupSpec{"db": spec}}}, w, spec
}

func wantRefusal(t *testing.T, err error, phrase string) {
	t.Helper()
	if refusal := new(*adopt.Refusal); !errors.As(err, refusal) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want a refusal with %q", err, phrase)
	}
}

func summary(t *testing.T, result *adopt.Result, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for _, g := range result.Groups {
		for _, in := range g.Instances {
			words = append(words, in.Name+in.Address+"="+in.Member+in.Volumes["data"].Path)
		}
	}
	return strings.Join(words, " ")
}

func TestAStoppedLeaverIsNotTakenBackIntoService(t *testing.T) {
	s, w, spec := search(2, stray(2, model.Running), stray(3, model.Off), stray(7, model.Running))
	result, err := s.Find(t.Context())
	if got := summary(t, result, err); got != "db-2=/v2 db-7=/v7" || !strings.Contains(result.Notes[0], "s/db/db-3") {
		t.Errorf("without a flavor: %s, %q", got, result.Notes)
	}
	spec.Flavor.Type, w.outcast = "fake", "db-7"
	result, err = s.Find(t.Context())
	if got := summary(t, result, err); got != "db-2=mdb-2/v2 db-3=mdb-3/v3" || result.Groups[0].Group.ClusterID != "c" {
		t.Errorf("by the cluster's word: %s", got)
	}
}

func TestWhatWouldBeFollowedByAChangeOrLoseAVolumeIsRefused(t *testing.T) {
	for phrase, spoil := range map[string]func(*model.GroupSpec, *model.Listed){
		"set the size to 2":        func(spec *model.GroupSpec, _ *model.Listed) { spec.Size = 3 },
		"which the spec lacks":     func(spec *model.GroupSpec, _ *model.Listed) { spec.Volumes = nil },
		"is not under names":       func(spec *model.GroupSpec, _ *model.Listed) { spec.Names = []string{"a", "b"} },
		"cannot see it":            func(_ *model.GroupSpec, l *model.Listed) { l.Presence = model.Unreachable },
		"cannot read the manifest": func(_ *model.GroupSpec, l *model.Listed) { l.Manifest = "?" },
		"is its data volume":       func(spec *model.GroupSpec, l *model.Listed) { spec.Ports["client"], l.Manifest = 1, "" },
		"is its client port":       func(_ *model.GroupSpec, l *model.Listed) { l.Manifest = "" },
	} {
		s, w, spec := search(2, stray(1, model.Running), stray(2, model.Running))
		spoil(spec, &w.on[""][1])
		_, err := s.Take(t.Context())
		wantRefusal(t, err, phrase)
	}
}

func TestWhatEbbDidNotMakeIsNeitherAdoptedNorInTheWay(t *testing.T) {
	s, _, _ := search(1, model.Listed{ID: "i-0abc", Presence: model.Running})
	_, err := s.Find(t.Context())
	wantRefusal(t, err, "nothing to adopt")
	if err := s.Guard(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestAListingThatFailsIsNotTakenForAnEmptyOne(t *testing.T) {
	s, w, _ := search(1)
	w.fault = errors.New("the API is down")
	wantRefusal(t, s.Guard(t.Context()), "the API is down")
}

func TestAStoppedClusterIsStartedOnlyWhenItIsTaken(t *testing.T) {
	s, w, spec := search(2, stray(1, model.Off), stray(2, model.Off))
	spec.Flavor.Type = "fake"
	if _, err := s.Find(t.Context()); err != nil || w.started > 0 {
		t.Fatalf("the plan gave %v, and started %d", err, w.started)
	}
	result, err := s.Take(t.Context())
	if got := summary(t, result, err); got != "db-1=mdb-1/v1 db-2=mdb-2/v2" || w.started != 2 {
		t.Errorf("%s, after %d starts", got, w.started)
	}
}

func TestGuestsAreFoundOnTheMachinesOfAnInventoryWithoutARecord(t *testing.T) {
	s, w, spec := search(1)
	pool := []model.Machine{{Address: "@a"}, {Address: "@b"}, {Address: "@c"}}
	s.Stack.Groups["vms"] = &model.GroupSpec{Size: 2, Traits: model.Traits{Borrowed: true, Pool: pool}}
	spec.Hosts, w.on["@c"] = "vms", []model.Listed{stray(4, model.Running)}
	wantRefusal(t, s.Guard(t.Context()), "ebb adopt")
	result, err := s.Find(t.Context())
	if got := summary(t, result, err); got != "vms-1@c= vms-2@a= db-4=/v4" || result.Groups[1].Instances[0].Host != result.Groups[0].Instances[0].ID {
		t.Error(got)
	}
}

func TestMachinesThatDoNotAnswerAreNotTakenForEmpty(t *testing.T) {
	s, w, spec := search(2)
	pool := []model.Machine{{Address: "@a"}, {Address: "@b"}, {Address: "@c"}}
	s.Stack.Groups["vms"] = &model.GroupSpec{Size: 3, Traits: model.Traits{Borrowed: true, Pool: pool}}
	spec.Hosts, w.silent = "vms", []string{"@a"}
	if err := s.Guard(t.Context()); err != nil {
		t.Errorf("one of two instances would have shown, and yet: %v", err)
	}
	w.silent = []string{"@a", "@c"}
	wantRefusal(t, s.Guard(t.Context()), "on 2 hosts: @a is down")
	_, err := s.Find(t.Context())
	wantRefusal(t, err, "@a is down")
	spec.Volumes = nil
	if err := s.Guard(t.Context()); err != nil {
		t.Errorf("a group without data: %v", err)
	}
}
