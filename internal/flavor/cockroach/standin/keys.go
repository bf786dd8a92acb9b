package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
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

// serveTLS serves the node's certificate, which it reads at the start and on SIGHUP.
func serveTLS(server *http.Server, listener net.Listener, certs string) error {
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(filepath.Join(certs, "node.crt"), filepath.Join(certs, "node.key"))
		if err == nil {
			current.Store(&pair)
		}
		return err
	}
	if err := load(); err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			fmt.Println("reloading certificates:", load())
		}
	}()
	server.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }}
	return server.ServeTLS(listener, "", "")
}
