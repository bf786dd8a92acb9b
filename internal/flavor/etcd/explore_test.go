package etcd

import (
	"maps"
	"strings"
	"testing"
)

func TestFlagsAndVariablesAreMerged(t *testing.T) {
	got := parseFlags(
		[]string{"etcd", "--name", "a", "-data-dir=/x=y", "--client-cert-auth", "--max-wals", "-1", "--pre-vote"},
		[]string{"ETCD_WAL_DIR=/w", "HOME=/root"})
	want := map[string]string{"name": "a", "data-dir": "/x=y", "client-cert-auth": "true", "max-wals": "-1", "pre-vote": "true", "wal-dir": "/w"}
	if !maps.Equal(got, want) {
		t.Error(got)
	}
}

const config = `name: a
wal-dir:
quota-backend-bytes: 8589934592
enable-pprof: true
log-outputs: [stderr, /var/log/etcd]
client-transport-security: {cert-file: c.pem}
peer-transport-security: {client-cert-auth: false}
`

func TestAConfigurationFileBecomesFlags(t *testing.T) {
	got, err := parseConfig(config)
	want := map[string]string{
		"name": "a", "wal-dir": "", "quota-backend-bytes": "8589934592", "enable-pprof": "true", "log-outputs": "stderr,/var/log/etcd",
		"cert-file": "c.pem", "peer-client-cert-auth": "false",
	}
	if err != nil || !maps.Equal(got, want) {
		t.Error(got, err)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(config)
	f.Fuzz(func(t *testing.T, text string) {
		if flags, err := parseConfig(text); err != nil && flags != nil {
			t.Errorf("got %v with %v", flags, err)
		}
	})
}

func FuzzFlags(f *testing.F) {
	f.Add("--name a --pre-vote", "/data")
	f.Fuzz(func(t *testing.T, args, dir string) {
		if got := parseFlags(append(strings.Fields(args), "--data-dir="+dir), nil)["data-dir"]; got != dir {
			t.Errorf("the data is taken to be in %q", got)
		}
	})
}
