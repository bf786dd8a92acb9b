// Package conformance is `ebb flavor test`. It takes a cluster of a folder's flavor through its life on
// this machine, and judges it by the author's own write and verify commands.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec"
)

const (
	pace = 100 * time.Millisecond
	// removalWithin is how long a flavor is given to let a leaver go that is down. It need not.
	removalWithin = 8 * time.Second
	maxResumes    = 3
)

// Options say what is tested.
type Options struct {
	// Dir is the folder, and Binary the path of ebb.
	Dir, Binary string
	Folder      *spec.FolderInfo
	// Settings holds NAME=VALUE, with the value in YAML.
	Settings []string
	Deadline time.Duration
	// Keep leaves the cluster of a test that has failed running.
	Keep bool
	// Passed is told of each stage.
	Passed func(stage string, took time.Duration)
}

type stage struct {
	name string
	// needs is a step without which the stage does not apply.
	needs model.Op
	run   func(context.Context) error
}

// Run returns the steps of the program that were run, or the first stage that has failed.
func Run(ctx context.Context, o Options) (tested []string, err error) {
	if t := o.Folder.Test; t == nil || len(t.Write) == 0 || len(t.Verify) == 0 || t.Size == 0 {
		return nil, errors.New("the flavor needs `test: {size: 3, write: [COMMAND], verify: [COMMAND]}`")
	}
	c := &cluster{Options: o}
	if c.root, err = os.MkdirTemp("", "ebb-flavor-test-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && o.Keep {
			err = fmt.Errorf("%w\nIts cluster still runs. Look at it, and end it, with EBB_HOME=%s", err, c.path("home"))
		} else {
			err = errors.Join(err, c.end())
		}
	}()
	if err := c.prepare(); err != nil {
		return nil, err
	}
	for _, s := range c.stages() {
		if s.needs != "" && !o.Folder.Takes(s.needs) {
			continue
		}
		began := time.Now()
		if err = s.run(ctx); err == nil {
			err = c.check(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("the stage %q fails: %w", s.name, err)
		}
		o.Passed(s.name, time.Since(began))
	}
	return c.killedSteps(), nil
}

func (c *cluster) stages() []stage {
	size := c.Folder.Test.Size
	do := func(args ...string) func(context.Context) error {
		return func(ctx context.Context) error { return c.ebb(ctx, append(args, "--yes")...) }
	}
	return []stage{
		{name: "found the cluster", run: do("apply")},
		{name: "check that verify can fail", run: c.missUnwritten},
		{name: "grow", run: do("scale", group, strconv.Itoa(size+cmp.Or(c.Folder.Test.Grow, 2)))},
		{name: "remove the leader", run: c.replaceLeader},
		{name: "shrink", run: do("scale", group, strconv.Itoa(size))},
		{name: "restart", run: do("restart", group)},
		{name: "kill a leaver in mid-drain, and resume", needs: model.OpDrain, run: c.killLeaver},
		{name: "restore a snapshot", needs: model.OpSnapshot, run: func(ctx context.Context) error {
			if err := c.ebb(ctx, "snapshot", "take", group); err != nil {
				return err
			}
			return do("snapshot", "restore", group)(ctx)
		}},
	}
}

func (c *cluster) missUnwritten(ctx context.Context) error {
	if c.client(ctx, c.Folder.Test.Verify, c.rounds+1) == nil {
		return errors.New("the verify command passes for a round that was never written, so it would not notice a loss")
	}
	return nil
}

// leader returns the instance that leads, or else the oldest.
func (c *cluster) leader(ctx context.Context) (api.Instance, error) {
	g, err := c.status(ctx)
	if err != nil {
		return api.Instance{}, err
	}
	return g.Instances[max(0, slices.IndexFunc(g.Instances, func(in api.Instance) bool { return in.Leader }))], nil
}

func (c *cluster) replaceLeader(ctx context.Context) error {
	in, err := c.leader(ctx)
	if err != nil {
		return err
	}
	return c.ebb(ctx, "replace", group+"/"+in.Name, "--yes")
}

// killLeaver keeps the leaver down by moving its volumes away. A flavor may let it go or wait for it, as
// long as no data is lost.
func (c *cluster) killLeaver(ctx context.Context) error {
	in, err := c.leader(ctx)
	if err == nil {
		err = os.WriteFile(c.path(holdFile), nil, 0o600)
	}
	if err == nil {
		err = c.ebb(ctx, "replace", group+"/"+in.Name, "--yes", "--detach")
	}
	if err == nil {
		err = c.await(ctx, "its drain to begin", func(g api.Group) bool {
			_, err := os.Stat(c.path(heldFile))
			return err == nil || g.State == model.Halted
		})
	}
	if err != nil {
		return err
	}
	if err := c.kill(in); err != nil {
		return err
	}
	if err := c.await(ctx, "the group to halt", func(g api.Group) bool { return g.State == model.Halted }); err != nil {
		return err
	}
	if err := os.Remove(c.path(holdFile)); err != nil {
		return err
	}
	_ = c.ebb(ctx, "resume", group, "--yes", "--timeout", removalWithin.String()) // it may wait for the leaver
	for _, path := range in.Volumes {
		if err := os.Rename(path+".away", path); err != nil {
			return err
		}
	}
	return c.resume(ctx, in)
}

func (c *cluster) kill(in api.Instance) error {
	if len(in.Units) == 0 || in.Units[0].PID == 0 {
		return errors.New(in.Name + " does not run")
	}
	if err := syscall.Kill(-in.Units[0].PID, syscall.SIGKILL); err != nil {
		return err
	}
	for _, path := range in.Volumes {
		if err := os.Rename(path, path+".away"); err != nil {
			return err
		}
	}
	return nil
}

// resume answers halts until the leaver has gone.
func (c *cluster) resume(ctx context.Context, leaver api.Instance) (err error) {
	for range maxResumes {
		if err = c.ebb(ctx, "resume", group, "--yes"); err == nil {
			err = c.ebb(ctx, "wait", group)
		}
		if g, unknown := c.status(ctx); err == nil && unknown == nil {
			if slices.ContainsFunc(g.Instances, func(in api.Instance) bool { return in.ID == leaver.ID }) {
				return errors.New(leaver.Name + " is still there")
			}
			return nil
		}
	}
	return err
}

func (c *cluster) await(ctx context.Context, what string, holds func(api.Group) bool) error {
	for limit := time.Now().Add(4 * c.Deadline); time.Now().Before(limit); {
		if g, err := c.status(ctx); err != nil || holds(g) {
			return err
		}
		if err := sleep.For(ctx, pace); err != nil {
			return err
		}
	}
	return errors.New("waited in vain for " + what)
}

func (c *cluster) killedSteps() (steps []string) {
	marks, _ := os.ReadDir(c.path(killedFolder)) // the suite has made it
	for _, mark := range marks {
		step, _, _ := strings.Cut(mark.Name(), ".")
		steps = append(steps, step)
	}
	return slices.Compact(steps)
}

// end stops all that the test has started, whatever has become of the test.
func (c *cluster) end() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if _, err := c.status(ctx); err == nil {
		if err := c.ebb(ctx, "destroy", "test", "--force", "--destroy-data", "--yes"); err != nil {
			return fmt.Errorf("the test's cluster may still run, with EBB_HOME=%s: %w", c.path("home"), err)
		}
	}
	return errors.Join(c.ebb(ctx, "shutdown"), os.RemoveAll(c.root))
}
