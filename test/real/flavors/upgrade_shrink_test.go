//go:build real && linux

package flavors_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

// Once the server's file is gone, no member can start. The drain hook counts nothing unless the file hold exists.
const shrinkingStack = `version: 1
stack: shop
groups:
  db:
    size: 4
    provider: process
    volumes: [data]
    units:
      db: {command: [./server]}
    hooks:
      drain: [sh, -c, 'touch draining; if [ -e hold ]; then echo 1; else echo 0; fi']
    update: {minAlive: 2}
    removal: {settleFor: 0s, keepData: 0s}
    deadline: 3s
`

// shrinking is a group of the earlier release, of which one member is about to die.
type shrinking struct {
	*ebbtest.User
	victim string
	pid    int
	row    string
}

func newShrinking(t *testing.T, earlier, victim string) shrinking {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", shrinkingStack)
	if err := os.WriteFile(filepath.Join(u.Dir, "server"), []byte("#!/bin/sh\necho kept >\"$EBB_VOLUME_DATA/row\"\nexec sleep 1000\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	u.Binary = earlier
	u.Run("apply")
	s := shrinking{User: u, victim: victim, pid: pids(u, "db")[victim]}
	for _, v := range u.Volumes() {
		if filepath.Base(v.Instance) == victim {
			s.row = filepath.Join(v.Path, "row")
		}
	}
	u.Await(victim+" to write its data", s.hasData)
	return s
}

func (s shrinking) hasData() bool {
	data, _ := os.ReadFile(s.row)
	return string(data) == "kept\n"
}

func (s shrinking) kill() {
	if err := errors.Join(os.Remove(filepath.Join(s.Dir, "server")), syscall.Kill(s.pid, syscall.SIGKILL)); err != nil {
		s.T.Fatal(err)
	}
}

func (s shrinking) upgrade() {
	upgrade(s.User)
	s.Await(s.victim+" to be seen dead", func() bool { return s.Group("db").Counts.Healthy == 3 })
}

func keepsALeaverThatDiedInItsDrain(t *testing.T, earlier string) {
	s := newShrinking(t, earlier, "db-4")
	s.Write("hold", "")
	s.Run("scale", "db", "3", "--yes", "--detach")
	s.Await("db-4 to drain", func() bool {
		_, err := os.Stat(filepath.Join(s.Dir, "draining"))
		return err == nil
	})
	s.kill()
	s.Expect(4, "db-4 died during its drain", "wait", "db")
	s.Await("the drain to be undone", func() bool { return s.Group("db").Instances[3].Phase == model.Serving })
	if err := os.Remove(filepath.Join(s.Dir, "hold")); err != nil {
		t.Fatal(err)
	}
	s.upgrade()
	s.Run("shutdown") // what the upgrade has added must be stored
	s.Expect(4, "may hold the only copy", "resume", "db", "--yes")
	if !s.hasData() {
		t.Error("the data of db-4 is gone")
	}
}

func keepsAMemberThatDiedAfterThePlan(t *testing.T, earlier string) {
	s := newShrinking(t, earlier, "db-1")
	s.Run("pause", "db")
	s.Expect(6, "db-4", "scale", "db", "3", "--yes")
	s.kill()
	s.upgrade()
	s.Expect(4, "db-1 is not healthy", "resume", "db")
	if left := s.Group("db").Instances; left[0].Name != "db-1" || left[0].Phase != model.Serving || !s.hasData() {
		t.Errorf("db-1 or its data is gone: %+v", left)
	}
}
