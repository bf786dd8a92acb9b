package flavortest

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// Ports come from below the range of outgoing connections, and below the range that ebb picks from.
const firstPort, portCount = 11000, 8000

type process struct {
	pid  int
	done chan struct{}
}

func (r *Rig) create() *model.Instance {
	r.numbered++
	id := make([]byte, model.IDLength/2)
	_, _ = rand.Read(id) // never fails
	in := &model.Instance{
		ID: hex.EncodeToString(id), Group: group, Name: fmt.Sprint("db-", r.numbered), Number: r.numbered,
		Phase: model.Creating, Bootstrap: r.numbered == 1, Machine: model.Machine{Address: "127.0.0.1"},
		Ports: map[string]int{}, Volumes: map[string]model.Attachment{},
	}
	for name := range r.Spec.Ports {
		in.Ports[name] = r.freePort()
	}
	for name := range r.Spec.Volumes {
		in.Volumes[name] = model.Attachment{ID: in.ID + "-" + name, Path: r.folder(in.Name, name)}
	}
	if r.Place != nil {
		r.Place(in)
	}
	r.Members = append(r.Members, in)
	return in
}

// freePort claims its port on another loopback address, so that no other rig picks it while the
// member is down.
func (r *Rig) freePort() int {
	for range portCount {
		port := firstPort + mathrand.IntN(portCount)
		claim, err := net.Listen("tcp", "127.0.0.254:"+strconv.Itoa(port))
		if err != nil {
			continue
		}
		r.ports = append(r.ports, claim)
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil && l.Close() == nil {
			return port
		}
	}
	r.T.Fatal("no port is free")
	return 0
}

func (r *Rig) folder(member, name string) string {
	path := filepath.Join(r.Dir, member, name)
	if err := os.MkdirAll(path, 0o700); err != nil {
		r.T.Error(err)
	}
	return path
}

func (r *Rig) env(member string) []string {
	return []string{"PATH=" + os.Getenv("PATH"), "EBB_INSTANCE=" + member, "EBB_FILES=" + r.folder(member, "files")}
}

// Unit returns the member's main unit as the flavor configures it now.
func (r *Rig) Unit(in *model.Instance) model.Unit {
	r.T.Helper()
	return r.Subject(in).Units[0]
}

// Subject returns the member with its units as the flavor configures them now.
func (r *Rig) Subject(in *model.Instance) *model.Launch {
	r.T.Helper()
	return r.subject(in, func(*model.Launch) {})
}

func (r *Rig) subject(in *model.Instance, change func(*model.Launch)) *model.Launch {
	r.T.Helper()
	s := &model.Launch{InstanceInfo: in.Info(), Spec: r.Spec.Info()}
	for _, spec := range r.Spec.Units {
		u := model.Unit{Name: spec.Name, Image: spec.Image, Command: slices.Clone(spec.Command), Builtin: spec.Builtin, Env: r.env(in.Name)}
		for name, value := range spec.Env {
			u.Env = append(u.Env, name+"="+value.Text)
		}
		s.Units = append(s.Units, u)
	}
	if r.Launch != nil {
		r.Launch(s)
	}
	change(s)
	if err := r.Flavor.Configure(r.Cluster(), s); err != nil {
		r.T.Fatalf("cannot configure %s: %v", in.Name, err)
	}
	return s
}

// Start starts the member's main unit.
func (r *Rig) Start(in *model.Instance) {
	r.T.Helper()
	r.StartUnit(in, r.Unit(in))
}

func (r *Rig) writeFiles(in *model.Instance, u model.Unit) {
	r.T.Helper()
	mode := os.FileMode(0o600)
	if len(r.Spec.Units) > 0 && r.Spec.Units[0].Image != "" {
		mode = 0o644 // as in a container
	}
	for name, content := range u.Files {
		path := filepath.Join(r.folder(in.Name, "files"), name)
		if err := errors.Join(os.WriteFile(path+".new", []byte(content), mode), os.Chmod(path+".new", mode), os.Rename(path+".new", path)); err != nil {
			r.T.Fatal(err)
		}
	}
}

// StartUnit starts the member with a unit configured earlier, as an init system may.
func (r *Rig) StartUnit(in *model.Instance, u model.Unit) {
	r.T.Helper()
	r.writeFiles(in, u)
	args := u.Command
	if u.Builtin {
		self, err := os.Executable()
		if err != nil {
			r.T.Fatal(err)
		}
		args = slices.Concat([]string{cmp.Or(r.Builtin, self)}, args)
	}
	log, err := os.OpenFile(r.logPath(in.Name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		r.T.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.Dir, slices.Concat(u.Env, u.Secrets), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		r.T.Fatalf("cannot start %s: %v", in.Name, err)
	}
	p := &process{pid: cmd.Process.Pid, done: make(chan struct{})}
	r.processes[in.Name] = p
	go func() {
		_ = cmd.Wait() // how it ended is in its log
		close(p.done)
	}()
}

func (r *Rig) logPath(name string) string { return filepath.Join(r.Dir, name+".log") }

// Runs reports whether the member's process has been started and has not ended.
func (r *Rig) Runs(in *model.Instance) bool { return r.processes[in.Name].runs() }

func (p *process) runs() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig syscall.Signal) {
	if p.runs() {
		_ = syscall.Kill(-p.pid, sig) // it may just have ended
	}
}

func (r *Rig) down() []*model.Instance {
	return slices.DeleteFunc(slices.Clone(r.Members), r.Runs)
}

// Signal sends a signal to the member, such as SIGSTOP to freeze it.
func (r *Rig) Signal(in *model.Instance, sig syscall.Signal) { r.processes[in.Name].signal(sig) }

// Stop ends the member gracefully.
func (r *Rig) Stop(in *model.Instance) { r.T.Helper(); r.end(in.Name, syscall.SIGTERM) }

func (r *Rig) stopLeaver(in *model.Instance) {
	r.T.Helper()
	if p := r.processes[in.Name]; r.KillLeaverAfter > 0 {
		defer time.AfterFunc(r.KillLeaverAfter, func() { p.signal(syscall.SIGKILL) }).Stop()
	}
	r.Stop(in)
}

// Kill ends the member without warning.
func (r *Rig) Kill(in *model.Instance) { r.T.Helper(); r.end(in.Name, syscall.SIGKILL) }

func (r *Rig) end(name string, sig syscall.Signal) {
	r.T.Helper()
	p := r.processes[name]
	if p == nil {
		return
	}
	p.signal(sig)
	select {
	case <-p.done:
	case <-time.After(r.Timeout):
		r.T.Fatalf("%s does not end on %v", name, sig)
	}
}

// Wipe deletes the data of a member that is down.
func (r *Rig) Wipe(in *model.Instance) {
	r.T.Helper()
	for name, volume := range in.Volumes {
		if err := os.RemoveAll(volume.Path); err != nil {
			r.T.Fatal(err)
		}
		r.folder(in.Name, name)
	}
}

// Log returns what the member has printed.
func (r *Rig) Log(name string) string {
	data, _ := os.ReadFile(r.logPath(name)) // a member that never started has none
	return strings.TrimSpace(string(data))
}

func (r *Rig) stopAll() {
	for name := range r.processes {
		if r.T.Failed() {
			r.T.Logf("the log of %s ends:\n%s", name, command.LastLines(r.Log(name), 12))
		}
		r.end(name, syscall.SIGKILL)
	}
	for _, claim := range r.ports {
		_ = claim.Close()
	}
}
