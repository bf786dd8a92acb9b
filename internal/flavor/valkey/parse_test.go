package valkey

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

const nodesText = `aa 10.0.0.1:6379@16379,db1.example,tls-port=0 myself,master - 0 0 3 connected 0-99 200 [100-<-bb] [5->-bb]
bb ::1:6380@16380 master,fail? - 0 0 2 disconnected 100-199
cc :0@0 slave,noaddr aa 0 0 3 disconnected
dd 10.0.0.4:6379@16379 handshake - 0 0 0 connected
`

func TestNodesAreRead(t *testing.T) {
	nodes, self, err := parseNodes(nodesText)
	if err != nil || len(nodes) != 3 {
		t.Fatal(nodes, err)
	}
	if self.id != "aa" || self.epoch != 3 || self.slots.count() != 101 || self.importing[100] != "bb" || self.migrating[5] != "bb" {
		t.Errorf("the node itself is %+v", self)
	}
	if other := nodes["bb"]; other.host != "::1" || other.port != 6380 || !other.failed || nodes["cc"].follows != "aa" {
		t.Errorf("the others are %+v and %+v", other, nodes["cc"])
	}
	for old, bad := range map[string]string{"myself,": "", "0-99": "0-16384", "100-199": "199-100", ":6380@16380": ":x", "0 0 2 disconnected 100-199": ""} {
		if _, _, err := parseNodes(strings.Replace(nodesText, old, bad, 1)); err == nil {
			t.Errorf("%q in place of %q is admitted", bad, old)
		}
	}
}

func FuzzNodes(f *testing.F) {
	f.Add(nodesText)
	f.Fuzz(func(t *testing.T, text string) {
		nodes, self, err := parseNodes(text)
		if err != nil {
			return
		}
		// Written out as ranges and read again, its slots are the same.
		again := &entry{}
		for run := range slices.Chunk(ranges(self.slots.list()), 2) {
			again.addSlots(run[0] + "-" + run[1])
		}
		if nodes[self.id] != self || again.slots != self.slots {
			t.Errorf("the node is %+v, and then %+v", self, again)
		}
	})
}

func FuzzInfo(f *testing.F) {
	f.Add("# Server\r\nvalkey_version:9.0.1\r\ndb1:keys=3\r\n", int64(7))
	f.Fuzz(func(t *testing.T, text string, n int64) {
		fields := parseInfo(text + "\nused_memory:" + strconv.FormatInt(n, 10) + "\r\n")
		if fields.number("used_memory") != n || fields.movesAtomically() && !strings.Contains(text, "valkey_version") {
			t.Errorf("got %v", fields)
		}
	})
}

func FuzzDirectives(f *testing.F) {
	f.Add("# appendonly no\nSAVE 60 1\n  loadmodule /m.so\nuser default on nopass ~* &* +@all\n")
	f.Fuzz(func(t *testing.T, text string) {
		d := directives{}
		d.parse(text + "\nuser app on >secret\n")
		for name := range d {
			if name == "" || name[0] == '#' {
				t.Errorf("%q is taken for a setting", name)
			}
		}
		if !slices.Contains(d["user"], "app on >secret") {
			t.Errorf("a user is overlooked: %v", d)
		}
	})
}
