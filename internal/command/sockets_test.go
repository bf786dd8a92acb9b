package command

import "testing"

func FuzzParseSockets(f *testing.F) {
	f.Add("  sl  local_address rem_address\n   0: 0100007F:5208 00000000:0000 0A\n")
	f.Fuzz(func(t *testing.T, table string) {
		if ports := ParseSockets(table + "\n 1: 00000000:4E20 00000000:0000 0A"); !ports[20000] {
			t.Fatalf("a line after %q was lost", table)
		}
	})
}

func TestAConnectionHoldsItsPortAndDoesNotListen(t *testing.T) {
	if listens, held := ParseSockets(" 1: 0100007F:4E20 0100007F:0016 01 00000000:00000000")[20000]; listens || !held {
		t.Errorf("listens: %v, held: %v", listens, held)
	}
}
