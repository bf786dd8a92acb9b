package driver

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

func FuzzParseRemaining(f *testing.F) {
	for _, seed := range []string{"0", "moving\n12\n", "", "-1", "1.5", "0 left", "99999999999999999999", "7\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stdout string) {
		left, ok := command.Remaining(model.Output{Stdout: []byte(stdout)})
		if last := command.LastLines(stdout, 1); ok && (left < 0 || last == "" || strings.TrimLeft(last, "0") != strings.TrimLeft(strconv.FormatInt(left, 10), "0")) {
			t.Fatalf("%q was read as %d", stdout, left)
		}
	})
}

func TestPortsAreHeldUntilTheirInstanceIsGone(t *testing.T) {
	p, otherHome := newPorts(), newPorts()
	defer p.releaseClaims()
	a, b, elsewhere := &model.Instance{ID: "a"}, &model.Instance{ID: "b"}, &model.Instance{ID: "c", Host: "h"}
	held, err := p.pick(a, func(int) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	only := func(port int) bool { return port == held }
	if _, err := otherHome.pick(b, only); err == nil && runtime.GOOS == "linux" {
		t.Fatalf("%d was given to an instance of another home", held)
	}
	if port, err := p.pick(b, only); err == nil {
		t.Fatalf("%d was given twice on one machine", port)
	}
	if _, err := p.pick(elsewhere, only); err != nil {
		t.Fatal("on another host:", err)
	}
	p.track(model.Delta[model.Instance]{Drop: []*model.Instance{a}})
	if _, err := p.pick(b, only); err != nil {
		t.Fatal("once it is free:", err)
	}
}

func TestEachLineOfASecretIsMasked(t *testing.T) {
	var s secrets
	s.remember("first-line-of-key\nsecond-line-of-key\n")
	s.remember("first")
	if got := s.mask("bad key: second-line-of-key, first-line-of-key"); got != "bad key: [secret], [secret]" {
		t.Fatal(got)
	}
}

// brittle is a provider that panics at every call.
type brittle struct{ model.Provider }

func (*brittle) Describe(*model.GroupSpec) (d adapter.Description) { return d }
func (b *brittle) Open(adapter.Env) (model.Provider, error)        { return b, nil }

func sceneOn(machine string) (*Driver, *model.Scene) {
	catalog := adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{"brittle": func() adapter.ProviderSettings { return &brittle{} }}}
	spec := &model.GroupSpec{Provider: model.Adapter{Type: "brittle"}, Machine: machine}
	in := &model.Instance{ID: "i", Group: "s/g", Reached: model.Served, Phase: model.Serving}
	roster := model.Roster{Group: &model.Group{Key: "s/g", Spec: spec}, Instances: []*model.Instance{in}}
	return New(catalog, adapter.Env{}, Place{Machine: "here", Shared: true}), &model.Scene{Roster: roster}
}

func TestAnAdaptersPanicFailsOnlyItsCall(t *testing.T) {
	d, scene := sceneOn("here")
	result := d.Do(context.Background(), &model.Call{Op: model.OpStop, Timeout: time.Minute, Scene: scene, Instance: scene.Instances[0]})
	if result.Outcome != model.Failed || !strings.Contains(result.Message, "a fault in ebb") {
		t.Fatalf("%+v", result)
	}
}

func (*brittle) List(context.Context, *model.Scope) ([]model.Listed, error) {
	return layout.Each([]int{0, 1}, func(i int) model.Listed { return []model.Listed{{ID: "i"}}[i] }), nil
}

func (*brittle) Logs(context.Context, *model.Subject, model.LogOptions, io.Writer) error {
	panic("logs")
}
func (*brittle) Forget(model.GroupKey) { panic("forget") }
func (*brittle) Close() error          { panic("close") }

func TestAPanicOnAnAdaptersOwnGoroutineFailsOnlyItsCall(t *testing.T) {
	d, scene := sceneOn("here")
	result := d.Do(t.Context(), &model.Call{Op: model.OpObserve, Timeout: time.Minute, Scene: scene})
	if result.Outcome != model.Failed || result.Observation != nil || !strings.Contains(result.Message, "details: runtime error: index out of range") {
		t.Errorf("a listing of which one part panicked gave %+v", result)
	}
	if err := d.Logs(t.Context(), scene, scene.Instances[0], model.LogOptions{}, io.Discard); err == nil || !strings.Contains(err.Error(), "a fault in ebb") {
		t.Errorf("the logs gave %v", err)
	}
	d.Track(&model.Writes{Groups: model.Delta[model.Group]{Drop: []*model.Group{scene.Group}}})
	if err := d.Close(); err != nil {
		t.Error(err)
	}
}

func FuzzAStreamIsMaskedHoweverItIsCut(f *testing.F) {
	f.Add("the key is hunter2, not hunter; hunter2-and-more", uint8(1))
	f.Add("aaaaaaa line-one-of-key\nline-two-of-key\n line-two-of-key hunter2-and", uint8(3))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		var s secrets
		var pairs []string
		for _, secret := range []string{"line-one-of-key\nline-two-of-key", "hunter2-and-more", "line-one-of-key", "line-two-of-key", "hunter2", "aa"} {
			s.remember(secret)
			pairs = append(pairs, secret, "[secret]")
		}
		var out strings.Builder
		w := &maskingWriter{secrets: &s, to: &out}
		for piece := range slices.Chunk([]byte(text), int(size)+1) {
			if _, err := w.Write(piece); err != nil || len(w.held) >= len(pairs[0]) {
				t.Fatalf("it holds back %q: %v", w.held, err)
			}
		}
		if got, want := out.String()+s.mask(w.held), strings.NewReplacer(pairs...).Replace(text); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestWhatIsLocalToAnotherMachineIsUnknownAndUntouched(t *testing.T) {
	d, scene := sceneOn("there")
	observed := d.Do(context.Background(), &model.Call{Op: model.OpObserve, Timeout: time.Minute, Scene: scene})
	destroyed := d.Do(context.Background(), &model.Call{Op: model.OpDestroy, Timeout: time.Minute, Scene: scene, Instance: scene.Instances[0]})
	deleted := d.Do(context.Background(), &model.Call{Op: model.OpDeleteVolume, Timeout: time.Minute, Volume: &model.Volume{Provider: scene.Group.Spec.Provider, Machine: "there"}})
	for _, said := range []string{observed.Observation.ListErr, destroyed.Message, deleted.Message} {
		if !strings.Contains(said, "it is on machine there") {
			t.Errorf("got %q", said)
		}
	}
}

func TestAMachineWithOneOfTheControllersAddressesIsItsOwn(t *testing.T) {
	d, scene := sceneOn("")
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{addresses[0].(*net.IPNet).IP.String(): true, "203.0.113.77": false} {
		in := &model.Instance{ID: "i", Group: "s/g", Machine: model.Machine{Address: address}}
		if own, err := d.IsOwnMachine(t.Context(), scene, in); own != want || err != nil {
			t.Errorf("%s: %t, %v", address, own, err)
		}
	}
}

func TestAnSSHKeyIsInTheCopyIfIncludedAndElseBesideTheSpec(t *testing.T) {
	f := folders{home: t.TempDir()}
	copied := f.copyOf("/specs", "digest")
	if err := errors.Join(os.MkdirAll(copied+"/ssh", 0o700), os.WriteFile(copied+"/ssh/config", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	ssh := model.SSH{Key: "id_ed25519", Config: "ssh/config"}
	host := &model.Host{SSH: ssh}
	if f.settle(host, copied); host.Dir != copied || host.SSH.Key != "/specs/id_ed25519" || host.SSH.Config != "ssh/config" {
		t.Errorf("the host is %+v", host)
	}
	spec := &model.GroupSpec{Dir: "/specs", SSH: &ssh, Bundle: model.Bundle{Paths: []string{"ssh"}}}
	files, _ := Needs([]model.Roster{{Group: &model.Group{Spec: spec}}})
	if unread, _ := Lacks(append(files, copied+"/ssh/config"), nil); !slices.Equal(unread, []string{"/specs/id_ed25519"}) {
		t.Errorf("of %q, it lacks %q", files, unread)
	}
}
