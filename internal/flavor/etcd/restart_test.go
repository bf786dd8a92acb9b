package etcd_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd"
)

func withArgs(args ...string) func(*model.Launch) {
	return func(s *model.Launch) { s.Units[0].Command = append(s.Units[0].Command, args...) }
}

func withEnv(v string) func(*model.Launch) {
	return func(s *model.Launch) { s.Units[0].Env = append(s.Units[0].Env, v) }
}

func TestAnUpdateThatWouldLoseTheDataOrTheIdentityIsRefused(t *testing.T) {
	t.Parallel()
	r := cluster(t, 2)
	in := r.Members[0]
	data := in.Volumes["data"].Path
	for _, c := range []struct {
		name   string
		change func(*model.Launch)
		// refusal is part of the answer for a restart. replaced says that new members can take the change.
		refusal  string
		replaced bool
	}{
		{"a value that etcd cannot start with", withEnv("ETCD_HEARTBEAT_INTERVAL=soon"), "", true},
		{"the same folder by a flag", withArgs("--data-dir", data+"/"), "", true},
		{"the same log by a variable", withEnv("ETCD_WAL_DIR=" + data + "/member/wal"), "", true},
		{"the same name", withArgs("--name=" + in.Name), "", true},
		{"force-new-cluster turned off", withArgs("--force-new-cluster=false"), "", true},
		{"another client port", func(s *model.Launch) { s.Ports["client"]++ }, "", true},
		{"the volume mounted elsewhere", func(s *model.Launch) { s.Volumes["data"] = model.Attachment{ID: s.Volumes["data"].ID, Path: "/mnt"} }, "", true},
		{"one more client URL", withEnv(fmt.Sprint("ETCD_LISTEN_CLIENT_URLS=http://127.0.0.1:1,http://0.0.0.0:", in.Ports["client"])), "", true},

		{"a folder by a flag", withArgs("--data-dir=" + data + "/etcd"), "without it in etcd in the volume data", true},
		{"a folder by a variable", withEnv("ETCD_DATA_DIR=/srv/etcd"), "without it in /srv/etcd", true},
		{"a folder by a secret", func(s *model.Launch) { s.Units[0].Secrets = []string{"ETCD_DATA_DIR=/srv"} }, "its data is in the volume data", true},
		{"a folder in a shell's script", func(s *model.Launch) {
			s.Units[0].Command = []string{"sh", "-ec", `exec etcd --data-dir "/srv/$EBB_INSTANCE"`}
		}, "/srv/db-1", true},
		{"a folder after env", func(s *model.Launch) { s.Units[0].Command = []string{"env", "ETCD_DATA_DIR=/srv", "etcd"} }, "/srv", true},
		{"a folder in a script among the files", func(s *model.Launch) {
			s.Units[0].Command, s.Units[0].Files = []string{"sh", "/files/run"}, map[string]string{"run": "exec etcd \\\n --data-dir=/srv # here\n"}
		}, "/srv", true},
		{"a folder in a unit file", func(s *model.Launch) { s.Units[0].UnitText = "[Service]\nExecStart=etcd -data-dir /srv\n" }, "/srv", true},
		{"a new volume", func(s *model.Launch) {
			s.Volumes["fast"] = model.Attachment{Path: "/new-volume/fast"}
			withEnv("ETCD_WAL_DIR=/new-volume/fast")(s)
		}, "write-ahead log is in member/wal in the volume data, and it would start without it in the new volume fast", true},
		{"another peer port", func(s *model.Launch) { s.Ports["peer"]++ }, "peer port on record", true},
		{"a peer port to be picked", func(s *model.Launch) { s.Ports["peer"] = 0 }, "peer port on record", true},

		{"a quota that the data fits", withEnv("ETCD_QUOTA_BACKEND_BYTES=100000000"), "", true},
		{"a quota below the data", withEnv("ETCD_QUOTA_BACKEND_BYTES=4096"), "take no writes", false},
		{"a configuration file", withArgs("--config-file=etcd.yaml"), "ETCD_ variables", false},
		{"a configuration file by a variable", withEnv("ETCD_CONFIG_FILE=etcd.yaml"), "ETCD_ variables", false},
		{"force-new-cluster", withArgs("--force-new-cluster"), "split the cluster", false},
		{"force-new-cluster by a variable", withEnv("ETCD_FORCE_NEW_CLUSTER=1"), "split the cluster", false},
		{"another name", withArgs("--name", "other"), "by the name db-1", false},
		{"the state new", withArgs("--initial-cluster-state=new"), "empty cluster", false},
		{"other peers", withArgs("--initial-cluster=db-1=http://127.0.0.1:1"), "which cluster", false},
		{"listening for peers elsewhere", withEnv("ETCD_LISTEN_PEER_URLS=http://127.0.0.1:1"), "{{.Ports.peer}}", false},
		{"TLS of the user's own", withEnv(fmt.Sprint("ETCD_LISTEN_PEER_URLS=https://127.0.0.1:", in.Ports["peer"])), "{{.Ports.peer}}", false},
		{"listening for clients elsewhere", withArgs("--listen-client-urls=http://127.0.0.1:1"), "{{.Ports.client}}", false},
		{"another peer address", withArgs(fmt.Sprint("--initial-advertise-peer-urls=http://127.0.0.2:", in.Ports["peer"])), "looks for it at", false},
	} {
		err := r.CheckUpdate(in, true, c.change)
		if c.refusal == "" && err != nil || c.refusal != "" && (!isRefusal(err) || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: a restart gave %v, want %q", c.name, err, c.refusal)
		}
		if err := r.CheckUpdate(in, false, c.change); c.replaced && err != nil || !c.replaced && !isRefusal(err) {
			t.Errorf("%s: a replacement gave %v", c.name, err)
		}
	}

	t.Log("a volume that holds the log cannot be dropped, even if the path stays")
	in.Volumes["wal"] = model.Attachment{ID: "wal", Path: "/wal"}
	r.Launch = withEnv("ETCD_WAL_DIR=/wal")
	if err := r.CheckUpdate(in, true, func(s *model.Launch) { delete(s.Volumes, "wal") }); !isRefusal(err) {
		t.Errorf("it gave %v", err)
	}
	delete(in.Volumes, "wal")

	t.Log("a member that an earlier move left unable to start may go back")
	back := func(s *model.Launch) { s.Units[0].Env = s.Units[0].Env[:len(s.Units[0].Env)-1] }
	if err := r.CheckUpdate(in, true, back); !isRefusal(err) {
		t.Errorf("while it runs, that gave %v", err)
	}
	r.Kill(in)
	r.Until("await the loss of the connection", func() error {
		if err := r.CheckUpdate(in, true, back); err != nil {
			return fmt.Errorf("%s", err.Error())
		}
		return nil
	})

	r.Launch = withArgs("--force-new-cluster")
	if err := r.Flavor.(model.StartGuard).PrepareStart(t.Context(), r.Cluster(), r.Subject(in)); !isRefusal(err) {
		t.Errorf("a start with force-new-cluster gave %v", err)
	}
}

func TestAMemberThatComesBackWithOlderDataIsRefused(t *testing.T) {
	t.Parallel()
	r := cluster(t, 1)
	in, older := r.Members[0], t.TempDir()
	r.Stop(in)
	if err := os.CopyFS(older, os.DirFS(in.Volumes["data"].Path)); err != nil {
		t.Fatal(err)
	}
	r.Start(in)
	r.Settle()
	if _, err := connect(r, &etcd.Settings{}).Put(t.Context(), "key", "value"); err != nil {
		t.Fatal(err)
	}
	r.Checkpoint(in)
	r.Stop(in)
	r.Launch = withArgs("--data-dir=" + older)
	if err := r.Flavor.(model.StartGuard).PrepareStart(t.Context(), r.Cluster(), r.Subject(in)); !isRefusal(err) {
		t.Errorf("a start in another folder gave %v", err)
	}
	r.Start(in)
	r.Settle()
	if err := r.Flavor.(model.DataKeeper).Verify(t.Context(), r.Cluster(), in.Info()); !isRefusal(err) || !strings.Contains(err.Error(), "revision 2") {
		t.Errorf("Verify gave %v", err)
	}
}
