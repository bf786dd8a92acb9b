//go:build real && linux

package torture

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/testbed"
)

const homeSize = "4g"

// fault has one thing go wrong. It never takes the last copy of any data without telling the writer,
// nor an etcd's quorum for good: no tool could make that good.
func (r *rig) fault() {
	candidate := r.member()
	switch roll := r.choices.IntN(20); {
	case roll < 4:
		r.killController()
	case roll < 8 && (r.isEtcd() || r.durable):
		r.kill(candidate)
	case roll < 8 && !r.busy:
		r.loseData(candidate, r.kill)
	case roll < 11 && !r.thinned && (r.isEtcd() || !r.busy):
		r.thinned = true
		r.loseData(candidate, r.wipe)
	case roll < 13 && !r.busy && !r.thinned:
		r.thinned = true
		r.tamper()
	case roll < 14 && !r.controllers:
		r.fillDisk()
	case roll < 17 && r.overSSH:
		r.partition(candidate)
	default:
		r.freeze(candidate)
		if chance(r.choices, 0.3) {
			r.freeze(r.member())
		}
	}
}

// hostOf returns the host of an instance, or nil.
func (r *rig) hostOf(in api.Instance) *testbed.SSHHost {
	if i := slices.IndexFunc(r.hosts, func(h *testbed.SSHHost) bool { return h.Address == in.Address }); i >= 0 {
		return r.hosts[i]
	}
	return nil
}

// signal signals a member's server, which may have ended since the last look.
func (r *rig) signal(in api.Instance, signal syscall.Signal) {
	if pid := r.servers.find(in); pid > 0 {
		_ = syscall.Kill(pid, signal)
	}
}

func (r *rig) kill(in api.Instance) {
	r.note("kill -9 %s", in.Name)
	r.harmed++
	r.signal(in, syscall.SIGKILL)
}

// forAWhile ends a fault after a random time, or with the episode.
func (r *rig) forAWhile(end func()) {
	end = sync.OnceFunc(end)
	if r.heal = append(r.heal, end); chance(r.choices, 0.5) {
		time.AfterFunc(time.Duration(r.targets.IntN(6000))*time.Millisecond, end)
	}
}

func (r *rig) freeze(in api.Instance) {
	r.note("freeze %s", in.Name)
	r.harmed++
	if pid := r.servers.find(in); pid > 0 {
		_ = syscall.Kill(pid, syscall.SIGSTOP) // it may have just ended
		r.forAWhile(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
	}
}

func (r *rig) partition(in api.Instance) {
	if h := r.hostOf(in); h != nil {
		r.note("cut off %s", h.Address)
		r.harmed += 1 + len(r.db.Instances)/hostCount
		r.forAWhile(h.CutOff(r.T))
	}
}

func (r *rig) wipe(in api.Instance) {
	r.note("wipe the volume of %s", in.Name)
	r.signal(in, syscall.SIGSTOP)
	dir := in.Volumes["data"]
	if h := r.hostOf(in); h != nil {
		dir = h.Path(dir)
	}
	if r.server == "postgres" {
		for _, pid := range workingIn(dir) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
		}
	}
	entries, _ := os.ReadDir(dir) // it may have been deleted since the last look
	for _, entry := range entries {
		if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
			r.Fatal(err)
		}
	}
	r.kill(in)
}

// loseData has a member lose what it holds. A member with a replica must then be left alone until
// that has taken over, since a second fault in its shard would take the other copy.
func (r *rig) loseData(in api.Instance, lose func(api.Instance)) {
	if r.replicas == 0 {
		r.writer.giveUp(in)
	}
	if lose(in); r.replicas > 0 {
		r.recover()
	}
}

// tamper does by hand what makes a cluster unfit while all of ebb's members work.
func (r *rig) tamper() {
	switch p := r.program.(type) {
	case *etcd:
		if chance(r.choices, 0.4) {
			r.note("raise the NOSPACE alarm")
			p.alarm(pb.AlarmRequest_ACTIVATE)
			r.judgeStatus()
			p.alarm(pb.AlarmRequest_DEACTIVATE)
			return
		}
		voter := chance(r.choices, 0.6)
		r.note("add a member by hand that never starts (voter: %t)", voter)
		p.addMember(voter)
	case *valkey:
		if r.auth || r.overSSH {
			return
		}
		r.note("add a node by hand")
		cmd := exec.Command(r.binary, "--port", "6399", "--bind", "127.0.0.1", "--cluster-enabled", "yes", "--dir", r.TempDir(), "--set-proc-title", "no", "--save", "")
		cmd.Args[0] = "by-hand"
		if r.server == "redis" { // Debian's is one program under several names
			cmd.Args[0] = "by-hand/redis-server"
		}
		if err := cmd.Start(); err != nil {
			r.Fatal(err)
		}
		r.tidy = append(r.tidy, func() {
			_ = cmd.Process.Kill() // it may have ended
			_ = cmd.Wait()
		})
		p.meet("127.0.0.1:6399")
	}
	r.judgeStatus()
}

// fillDisk leaves less room in the home than ebb needs, and enough for the members' next writes.
func (r *rig) fillDisk() {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(r.user.Home, &fs); err != nil {
		r.Fatal(err)
	}
	r.note("fill the home's disk")
	resize := func(size string) {
		_ = exec.Command("mount", "-o", "remount,size="+size, r.user.Home).Run() // it fails if the home has just grown past that
	}
	resize(fmt.Sprint((fs.Blocks-fs.Bfree)*uint64(fs.Bsize) + 16<<20))
	r.harmed += len(r.db.Instances) // one that starts now may find no room
	r.makeRoom = func() { resize(homeSize) }
	r.heal = append(r.heal, r.makeRoom)
}

func (r *rig) killController() {
	r.note("kill -9 the leading controller")
	if !r.controllers {
		r.user.KillController()
		return
	}
	var list api.Controllers
	if json.Unmarshal([]byte(r.user.Try("controllers", "-o", "json").Stdout), &list) != nil {
		return
	}
	for _, c := range list.Controllers {
		// Only another controller starts one again, so the last two stay.
		if c.Leading && c.PID > 0 && !slices.ContainsFunc(list.Controllers, func(c api.Controller) bool { return !c.Present }) && !r.deposed {
			r.deposed = true
			_ = syscall.Kill(c.PID, syscall.SIGKILL) // it may have just ended
		}
	}
}
