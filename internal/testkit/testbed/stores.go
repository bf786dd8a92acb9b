package testbed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

// Nobody is the user and the group of programs that do not run as root.
const Nobody = 65534

// exposed returns the folder of a tool, at a place that every user can reach. It needs Isolate.
func exposed(t *testing.T, program string, levels int) string {
	t.Helper()
	requireIsolation(t)
	dir := Tool(t, program)
	for range levels {
		dir = filepath.Dir(dir)
	}
	at := "/run/tools/" + program
	Run(t, "mount", "--mkdir", "--bind", dir, at)
	return at
}

// PostgresBin returns the folder of PostgreSQL's programs, on this machine and on each SSH host.
func PostgresBin(t *testing.T) string {
	t.Helper()
	Tool(t, "patroni")
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_rewind") // the pattern is valid
	if len(found) == 0 {
		Lack(t, "Debian's PostgreSQL server: run scripts/install-real")
	}
	return filepath.Dir(found[len(found)-1])
}

// Stores puts one of postgres, opensearch and nats on the test's PATH. It needs Isolate.
func Stores(t *testing.T, name string) {
	t.Helper()
	var dirs []string
	switch name {
	case "postgres":
		dirs = []string{PostgresBin(t), exposed(t, "haproxy", 1)}
	case "nats":
		dirs = []string{exposed(t, "nats-server", 1)}
	case "opensearch":
		root := exposed(t, "opensearch", 2)
		// A small machine starts five of them sooner without the optimizing compiler.
		Write(t, "/run/tools/bin/opensearch", "#!/bin/sh\nexport OPENSEARCH_JAVA_HOME="+root+"/lib/jvm OPENSEARCH_JAVA_OPTS=-XX:TieredStopAtLevel=1\n"+
			"exec "+root+`/libexec/opensearch/bin/opensearch "$@"`+"\n")
		Run(t, "chmod", "-R", "755", "/run/tools/bin")
		dirs = []string{"/run/tools/bin"}
	}
	Setenv(t, "PATH", strings.Join(append(dirs, "/usr/bin", os.Getenv("PATH")), ":"))
}

// Demote has Nobody run ebb, for a program that does not run as root.
func Demote(t *testing.T, u *ebbtest.User) {
	t.Helper()
	if os.Getuid() != 0 {
		return
	}
	Run(t, "install", ebbtest.Binary(), u.Root+"/ebb")
	u.Write("as-nobody", "#!/bin/sh\nexec setpriv --reuid=65534 --regid=65534 --clear-groups "+u.Root+`/ebb "$@"`+"\n")
	Run(t, "chown", "-R", "65534:65534", u.Root)
	u.Binary, u.Env = u.Dir+"/as-nobody", append(u.Env, "HOME="+u.Root)
}
