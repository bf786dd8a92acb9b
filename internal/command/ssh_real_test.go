//go:build real && linux

package command_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/testbed"
)

// whoami logs in afresh, with the pins of the home.
func whoami(t *testing.T, home string, h *model.Host) (string, error) {
	r := command.NewRunner(home)
	defer r.Close()
	out, err := r.Run(t.Context(), script(h, "id -un"))
	return strings.TrimSpace(string(out.Stdout)), err
}

func expectUser(t *testing.T, home string, h *model.Host, want string) {
	t.Helper()
	if got, err := whoami(t, home, h); got != want || err != nil {
		t.Fatalf("logged in as %q, want %q: %v", got, want, err)
	}
}

func expectRefusal(t *testing.T, home string, h *model.Host, want string) {
	t.Helper()
	_, err := whoami(t, home, h)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("want an error with %q, got %v", want, err)
	}
	t.Log(err)
}

// sshProcesses returns the argument lists of the ssh clients in the test's namespace.
func sshProcesses() (found []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if args, _ := os.ReadFile(file); strings.HasPrefix(string(args), "ssh\x00") {
			found = append(found, string(args))
		}
	}
	return found
}

func noSSHLeft() error {
	if left := sshProcesses(); len(left) > 0 {
		return fmt.Errorf("still running: %q", left)
	}
	return nil
}

func TestRealCommands(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		testbed.Tool(t, "sudo")
		h := testbed.NewSSHNetwork(t).Host(t)
		t.Run("AsRoot", func(t *testing.T) { behaves(t, h.As("root", false)) })
		t.Run("WithSudo", func(t *testing.T) { behaves(t, h.As(testbed.Admin, true)) })
		// Some of those runners were closed, and some were killed.
		testbed.Until(t, noSSHLeft)

		expectUser(t, t.TempDir(), h.As(testbed.Admin, false), testbed.Admin)
		expectUser(t, t.TempDir(), h.As(testbed.Admin, true), "root")
		expectRefusal(t, t.TempDir(), h.As(testbed.Guest, true), "sudo")
		expectRefusal(t, t.TempDir(), h.As("stranger", false), "Permission denied")
	})
}

func TestRealConnections(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		h := testbed.NewSSHNetwork(t).Host(t)
		// The home is too long to be part of a socket's path.
		r := newRunner(t, filepath.Join(t.TempDir(), strings.Repeat("long 100% ", 15)))
		for range 20 {
			req := script(&h.Host, `cat /proc/[0-9]*/cmdline; cat /proc/$$/cmdline`)
			req.Env = []string{"TOKEN=s3cret"}
			if seen := mustRun(t, r, req) + strings.Join(sshProcesses(), ""); strings.Contains(seen, "s3cret") {
				t.Fatalf("a secret is in an argument list: %q", seen)
			}
		}
		tunnel, err := r.Dial(t.Context(), &h.Host, "127.0.0.1:22")
		if err != nil {
			t.Fatal(err)
		}
		if banner, err := bufio.NewReader(tunnel).ReadString('\n'); !strings.HasPrefix(banner, "SSH-2.0") {
			t.Errorf("through the tunnel came %q, %v", banner, err)
		}
		tunnel.Close()
		if h.Logins() != 1 {
			t.Errorf("all that took %d logins", h.Logins())
		}

		heal := h.CutOff(t)
		soon, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		for _, ctx := range []context.Context{soon, t.Context()} {
			var silent *command.UnreachableError
			if _, err = r.Run(ctx, script(&h.Host, "true")); !errors.As(err, &silent) {
				t.Fatal(err)
			}
			t.Log(err)
		}
		heal()
		testbed.Until(t, func() error { _, err := r.Run(t.Context(), script(&h.Host, "true")); return err })
		r.Close()
		if err := noSSHLeft(); err != nil {
			t.Error(err)
		}
	})
}

func TestRealUsersConfiguration(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network := testbed.NewSSHNetwork(t)
		bastion, inner := network.Host(t), network.Host(t)
		socket := "/run/agent"
		testbed.Setenv(t, "SSH_AUTH_SOCK", socket)
		testbed.Daemon(t, testbed.Tool(t, "ssh-agent"), "-D", "-a", socket)
		awaitFile(t, socket)
		testbed.Run(t, testbed.Tool(t, "ssh-add"), "-q", network.Key)
		testbed.Write(t, testbed.SSHHome+"/known_hosts", bastion.Address+" "+bastion.PublicKey(t)+"\n")
		config := fmt.Sprintf("Host db\n HostName %s\n User guest\n ProxyJump %s\n RequestTTY force\n RemoteCommand false\n"+
			" ControlMaster auto\n ControlPath /run/theirs\n ControlPersist yes\n", inner.Address, bastion.Address)
		testbed.Write(t, testbed.SSHHome+"/config", config)

		h := &model.Host{ID: inner.ID, Name: "db-1", Machine: model.Machine{Address: "db"}, Borrowed: true}
		expectUser(t, t.TempDir(), h, testbed.Guest)
		if bastion.Logins() != 1 {
			t.Errorf("the jump host saw %d logins", bastion.Logins())
		}
		h.Dir, h.SSH.Config = t.TempDir(), "ssh_config"
		testbed.Write(t, h.Dir+"/ssh_config", strings.ReplaceAll(config, "guest", "admin"))
		expectUser(t, t.TempDir(), h, testbed.Admin)
		testbed.Until(t, noSSHLeft)
	})
}

func TestRealHostKeys(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		machine, home := testbed.NewSSHNetwork(t).Host(t), t.TempDir()
		as := func(id, key string, borrowed bool) *model.Host {
			h := machine.Host
			h.ID, h.HostKey, h.Borrowed = id, key, borrowed
			return &h
		}
		knownHosts, oldKey := testbed.SSHHome+"/known_hosts", machine.PublicKey(t)
		pinned := []*model.Host{as("made", "", false), as("told", oldKey, false), as("borrowed", "", true)}
		for _, h := range pinned {
			expectUser(t, home, h, "root")
		}
		if _, err := os.Stat(knownHosts); err == nil {
			t.Error("the user's known_hosts was written")
		}
		machine.ChangeKey(t)
		for _, h := range pinned {
			expectRefusal(t, home, h, "its host key has changed")
		}

		testbed.Write(t, knownHosts, machine.Address+" "+oldKey+"\n")
		expectRefusal(t, home, as("known to the user", "", true), knownHosts)
		expectUser(t, home, as("next at the address", "", false), "root")
		testbed.Write(t, knownHosts, "ebb-told "+machine.PublicKey(t)+"\n")
		expectUser(t, home, pinned[1], "root")
		newRunner(t, home).Forget(t.Context(), pinned[0])
		expectUser(t, home, pinned[0], "root")

		testbed.Write(t, knownHosts, "")
		testbed.Write(t, testbed.SSHHome+"/config", "StrictHostKeyChecking yes\n")
		expectRefusal(t, home, as("unknown to a strict user", "", true), "Host key verification failed")
		testbed.Write(t, knownHosts, machine.Address+" "+machine.PublicKey(t)+"\n")
		expectUser(t, home, as("known to a strict user", "", true), "root")
	})
}
