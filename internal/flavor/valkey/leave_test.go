package valkey

import "testing"

func TestAReplicaIsNotResetWhileItsPrimaryIsDown(t *testing.T) {
	s := fleet(6, 6)
	enact(s.arrange(goalOf(3, 1, nobody)))
	primary := s.owners()[0]
	leaver := s.followers(primary)[0]
	if next := s.mayForget(leaver); next != nil {
		t.Fatalf("with its primary up: %s", next.what)
	}
	primary.up, primary.table = false, nil
	if s.mayForget(leaver) == nil {
		t.Error("the only running copy of a shard may be reset")
	}
}
