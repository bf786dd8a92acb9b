package valkey

import "testing"

func TestANodesOwnAddressIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"id=4 addr=10.0.0.1:5000 laddr=10.0.0.7:6379 fd=9": "10.0.0.7", "laddr=[fd00::7]:6379": "fd00::7",
		"id=4 addr=10.0.0.1:5000": "invalid IP", "laddr=/run/valkey.sock:0": "invalid IP",
	} {
		if got := parseLocalIP(text).String(); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
	for text, want := range map[string]string{
		"10.0.0.7\n": "10.0.0.7", "fd00::7 127.0.1.1 10.0.0.7\n": "10.0.0.7", "fe80::1%eth0 127.0.1.1": "127.0.1.1", "": "", "no such host": "",
	} {
		if got, err := parseHostIP(text); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q gave %s, %v, want %q", text, got, err, want)
		}
	}
}
