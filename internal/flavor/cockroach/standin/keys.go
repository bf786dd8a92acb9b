package main

import (
	"crypto/tls"
	"fmt"
	"os"
	"syscall"
)

// loadKey reads NAME.crt and NAME.key. It refuses a key that others can read, unless the check is
// turned off and optional says that it can be.
func loadKey(name string, optional bool) error {
	info, err := os.Stat(name + ".key")
	if err != nil {
		return err
	}
	limit := os.FileMode(0o700)
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid == 0 && int(owner.Gid) == os.Getgid() {
		limit = 0o740
	}
	skipped := optional && os.Getenv("COCKROACH_SKIP_KEY_PERMISSION_CHECK") == "true"
	if info.Mode().Perm()&^limit != 0 && !skipped {
		return fmt.Errorf("key file %s.key has permissions %s, exceeds %s", name, info.Mode(), limit)
	}
	_, err = tls.LoadX509KeyPair(name+".crt", name+".key")
	return err
}
