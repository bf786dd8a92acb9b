// Package providertest is the conformance suite that every provider passes, and the rig that it
// runs on, which a provider's own tests can use too.
package providertest

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// Config says how to run a provider.
type Config struct {
	Type string
	New  func() adapter.ProviderSettings
	// Settings is the provider's settings as JSON.
	Settings string
	// Units are for a provider that runs them. Each must run until it is stopped.
	Units []model.Unit
	// Volumes is nil for a provider without volumes. Otherwise each instance has one, named data.
	Volumes *VolumeAccess
	Hosts   []*model.Host
	// Kill, for a provider that reports crashes as they happen, kills an instance's process.
	Kill func(t *testing.T, s *model.Subject, pid int)
	// Binary stands in for ebb's own.
	Binary string
	// Prepare may change the group before the provider describes it, and write files in its Dir.
	Prepare func(*testing.T, *model.GroupSpec)
	// AdjustEnv may change what the provider is opened with.
	AdjustEnv func(*adapter.Env)
	// Timeout bounds each call and each wait. The default is 30 s.
	Timeout time.Duration
	// Parallel lets the cases run at once.
	Parallel bool
}

// Sleepers are two units that need nothing but the machine's own sleep.
func Sleepers() []model.Unit {
	return []model.Unit{{Name: "web", Command: []string{"sleep", "600"}}, {Name: "helper", Command: []string{"sleep", "600"}}}
}

// VolumeAccess reaches a volume's data behind the provider's back.
type VolumeAccess struct {
	// Mark changes the volume in a way that making it anew would lose.
	Mark func(t *testing.T, v *model.Volume)
	// Look says whether the volume exists, and has the mark.
	Look func(t *testing.T, v *model.Volume) (exists, marked bool)
	// Opaque says that the provider cannot know which instance has a volume.
	Opaque bool
}

// Folders is the access to volumes that are folders on this machine, where locate says.
func Folders(locate func(*model.Volume) string) *VolumeAccess {
	return &VolumeAccess{
		Mark: func(t *testing.T, v *model.Volume) {
			t.Helper()
			if err := os.WriteFile(filepath.Join(locate(v), "mark"), nil, 0o600); err != nil {
				t.Fatal(err)
			}
		},
		Look: func(_ *testing.T, v *model.Volume) (exists, marked bool) {
			_, errFolder := os.Stat(locate(v))
			_, errMark := os.Stat(filepath.Join(locate(v), "mark"))
			return errFolder == nil, errMark == nil
		},
	}
}

// AtPath locates a volume by its path.
func AtPath(v *model.Volume) string { return v.Path }

// Run checks the contract of model.Provider, as far as the provider's traits claim it.
func Run(t *testing.T, c Config) {
	traits := NewRig(t, c).Spec.Traits
	labels := !traits.Inert && !traits.Borrowed
	for _, test := range []struct {
		name    string
		applies bool
		run     func(*testing.T, *Rig)
	}{
		{"RepeatedCallsMakeOneInstance", true, repeatedCalls},
		{"InstancesAreMadeAtOnce", true, madeAtOnce},
		{"WhatNeverExistedIsGone", true, neverExisted},
		{"DestroyTouchesNoOther", true, destroyOne},
		{"ListingIsScopedToTheGroup", true, scopedListing},
		{"APartialListingAgreesWithAWholeOne", true, partialListing},
		{"ACrashIsReported", c.Kill != nil, crashReported},
		{"ANewControllerTakesOver", true, takeOver},
		{"UnrecordedInstancesAreListed", labels, unrecorded},
		{"StopAndStartKeepIdentity", traits.CanStop, stopAndStart},
		{"CreateLeavesUnitsOff", traits.RunsUnits, createLeavesOff},
		{"ReviveRespectsRestartNever", traits.RunsUnits && traits.CanStop, reviveNever},
		{"VolumesOutliveTheirInstance", c.Volumes != nil, volumesOutlive},
		{"AVolumeThatAnInstanceHasIsNotDeleted", c.Volumes != nil && !c.Volumes.Opaque, volumeInUse},
		{"AMissingVolumeStartsNothing", c.Volumes != nil && traits.RunsUnits, volumeMissing},
		{"ARetainedVolumeIsAttachedAgain", c.Volumes != nil, volumeRestored},
	} {
		if test.applies {
			t.Run(test.name, func(t *testing.T) {
				if c.Parallel {
					t.Parallel()
				}
				test.run(t, NewRig(t, c))
			})
		}
	}
}

// untouched fails unless the instance runs as it did before.
func untouched(t *testing.T, r *Rig, s *model.Subject, before model.Listed) {
	t.Helper()
	if now := r.Find(s); now.Presence != model.Running || !slices.Equal(pids(now), pids(before)) {
		t.Fatalf("%s was %+v, and is now %+v", s.Name, before, now)
	}
}

func pids(l model.Listed) (pids []int) {
	for _, u := range l.Units {
		pids = append(pids, u.PID)
	}
	return pids
}

func partialListing(t *testing.T, r *Rig) {
	r.Up(r.Record())
	s := r.Record()
	whole, scope := r.Up(s), r.Scope(r.Group)
	if scope.Partial, scope.Members, scope.Hosts = true, []*model.Subject{s}, nil; s.On != nil {
		scope.Hosts = []*model.Host{s.On}
	}
	found := slices.DeleteFunc(r.ListScope(scope), func(l model.Listed) bool { return l.ID != s.ID })
	if len(found) != 1 || found[0].Presence != whole.Presence || !slices.Equal(pids(found[0]), pids(whole)) {
		t.Fatalf("a whole listing has %+v, and a partial one %+v", whole, found)
	}
}

// crashReported lists nothing between the kill and the report.
func crashReported(t *testing.T, r *Rig) {
	s := r.Record()
	pid := r.Up(s).Units[0].PID
	r.config.Kill(t, s, pid)
	select {
	case group := <-r.Notified:
		if group != r.Group {
			t.Fatalf("%s was reported", group)
		}
	case <-time.After(r.config.Timeout):
		t.Fatal("nothing was reported")
	}
	r.Await(s, model.Off)
}

func repeatedCalls(t *testing.T, r *Rig) {
	s := r.Record()
	// The first call's answer is lost, as in a crash.
	lost, record := *s, *s.Instance
	lost.Instance, record.Volumes = &record, maps.Clone(s.Volumes)
	r.Must(r.Create, &lost)
	before := r.Up(s)
	if s.Handle != lost.Handle {
		t.Errorf("the handle was %q, and then %q", lost.Handle, s.Handle)
	}
	r.Up(s)
	untouched(t, r, s, before)
	if listed := r.List(r.Group); len(listed) != 1 {
		t.Fatalf("one instance was made, and the listing is %+v", listed)
	}
	r.Down(s)
	r.Down(s)
}

func madeAtOnce(t *testing.T, r *Rig) {
	all := []*model.Subject{r.Record(), r.Record()}
	errs := make([]error, len(all))
	var making sync.WaitGroup
	for i, s := range all {
		making.Go(func() {
			if errs[i] = r.Call(r.Create, s); errs[i] == nil && r.Spec.Traits.RunsUnits {
				errs[i] = r.Call(r.Provider.Start, s)
			}
		})
	}
	making.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	for _, s := range all {
		s.Phase = model.Serving
		if l := r.Await(s, model.Running); s.On != nil && l.Host != s.On.ID {
			t.Errorf("%s is on host %s, and is listed on %q", s.Name, s.On.ID, l.Host)
		}
	}
}

func neverExisted(t *testing.T, r *Rig) {
	s := r.Record()
	if traits := r.Spec.Traits; traits.RunsUnits && traits.CanStop {
		r.Must(r.Provider.Stop, s)
	}
	r.Down(s)
	for name := range s.Volumes {
		if err := r.DeleteVolume(r.Volume(s, name)); err != nil {
			t.Errorf("deleting a volume that never existed: %v", err)
		}
	}
}

func destroyOne(t *testing.T, r *Rig) {
	leaver, other := r.Record(), r.Record()
	r.Up(leaver)
	before := r.Up(other)
	r.Down(leaver)
	untouched(t, r, other, before)
}

func scopedListing(t *testing.T, r *Rig) {
	// One group's name begins with the other's, and the other stack has a group of the same name.
	all := []*model.Subject{r.Record(), r.RecordIn(r.Group + "-b"), r.RecordIn(model.KeyOf(r.Group.Stack()+"b", r.Group.Name()))}
	for _, s := range all {
		r.Up(s)
	}
	for _, s := range all {
		if listed := r.List(s.Group); len(listed) != 1 || listed[0].ID != s.ID {
			t.Errorf("%s has only %s, and its listing is %+v", s.Group, s.ID, listed)
		}
	}
}

func takeOver(t *testing.T, r *Rig) {
	s := r.Record()
	before := r.Up(s)
	r.Reopen()
	r.Up(s)
	untouched(t, r, s, before)
	r.Reopen()
	r.Down(s)
}

func unrecorded(t *testing.T, r *Rig) {
	s := r.Record()
	r.Up(s)
	r.Forget(s)
	r.Reopen()
	l := r.Await(s, model.Running)
	if l.Name != "" && l.Name != s.Name || l.Revision != "" && l.Revision != s.Revision {
		t.Errorf("%s at revision %s is labelled %q at %q", s.Name, s.Revision, l.Name, l.Revision)
	}
}

func stopAndStart(t *testing.T, r *Rig) {
	s, other := r.Record(), r.Record()
	r.Up(s)
	before := r.Up(other)
	if r.config.Volumes != nil {
		r.config.Volumes.Mark(t, r.Volume(s, "data"))
	}
	s.Phase = model.Stopped
	for range 2 {
		r.Must(r.Provider.Stop, s)
		r.Until(func() error { return stopped(r.Find(s)) })
	}
	untouched(t, r, other, before)
	if !r.Spec.Traits.CanStart {
		return
	}
	s.Phase = model.Serving
	r.Must(r.Provider.Start, s)
	started := r.Await(s, model.Running)
	r.Must(r.Provider.Start, s)
	untouched(t, r, s, started)
	if r.config.Volumes != nil {
		expectVolume(t, r, r.Volume(s, "data"), true)
	}
}

// stopped accepts Vanished too, since some backends stop an instance by removing all but its volumes.
func stopped(l model.Listed) error {
	if l.Presence != model.Off && l.Presence != model.Vanished {
		return errors.New("the instance should be stopped, and is " + string(l.Presence))
	}
	return nil
}

func createLeavesOff(t *testing.T, r *Rig) {
	s := r.Record()
	r.Must(r.Create, s)
	if l := r.Find(s); l.Presence == model.Running || l.Presence == model.Starting {
		t.Fatalf("before Start the instance is %+v", l)
	}
	r.Up(s)
	r.Until(func() error {
		var running []string
		for _, u := range r.Find(s).Units {
			if u.State == model.Running {
				running = append(running, u.Name)
			}
		}
		if !slices.EqualFunc(running, s.Units, func(name string, u model.Unit) bool { return name == u.Name }) {
			return errors.New("not every unit is listed as running, in order")
		}
		return nil
	})
}

func reviveNever(t *testing.T, r *Rig) {
	s := r.Record()
	r.Up(s)
	r.Must(r.Provider.Stop, s)
	s.Revive, s.Units[0].Revives = true, false
	r.Must(r.Provider.Start, s)
	if err := stopped(r.Find(s)); err != nil {
		t.Fatal(err)
	}
	for i := range s.Units {
		s.Units[i].Revives = true
	}
	r.Must(r.Provider.Start, s)
	r.Await(s, model.Running)
}

func expectVolume(t *testing.T, r *Rig, v *model.Volume, kept bool) {
	t.Helper()
	r.Until(func() error {
		exists, marked := r.config.Volumes.Look(t, v)
		if kept && !marked {
			t.Fatalf("the data of %s is lost (the volume exists: %t)", v.Owner, exists)
		}
		if !kept && exists {
			return errors.New("the deleted volume of " + v.Owner + " still exists")
		}
		return nil
	})
}

func volumesOutlive(t *testing.T, r *Rig) {
	leaver, other := r.Record(), r.Record()
	for _, s := range []*model.Subject{leaver, other} {
		r.Up(s)
		r.config.Volumes.Mark(t, r.Volume(s, "data"))
	}
	r.Up(leaver)
	r.Down(leaver)
	retained := r.Volume(leaver, "data")
	expectVolume(t, r, retained, true)

	r.Reopen()
	for range 2 {
		if err := r.DeleteVolume(retained); err != nil {
			t.Fatal(err)
		}
	}
	expectVolume(t, r, retained, false)
	expectVolume(t, r, r.Volume(other, "data"), true)
}

func volumeRestored(t *testing.T, r *Rig) {
	first, successor := r.Record(), r.Record()
	r.Up(first)
	r.config.Volumes.Mark(t, r.Volume(first, "data"))
	r.Down(first)
	successor.Volumes["data"], successor.On, successor.Host = first.Volumes["data"], first.On, first.Host
	r.Up(successor)
	expectVolume(t, r, r.Volume(successor, "data"), true)
}
