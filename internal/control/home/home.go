// Package home is the folder that holds a controller's state, and the identity of its machine.
package home

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// Dir is the absolute path of a home.
type Dir string

// Find returns $EBB_HOME, or else ebb's folder under $XDG_STATE_HOME or ~/.local/state.
func Find() (Dir, error) {
	dir := os.Getenv("EBB_HOME")
	if state := os.Getenv("XDG_STATE_HOME"); dir == "" && state != "" {
		dir = filepath.Join(state, "ebb")
	}
	if dir == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("set EBB_HOME to a folder for ebb's state: %w", err)
		}
		dir = filepath.Join(user, ".local", "state", "ebb")
	}
	dir, err := filepath.Abs(dir)
	return Dir(dir), err
}

// Path returns the path of something in the home.
func (d Dir) Path(name ...string) string {
	return filepath.Join(append([]string{string(d)}, name...)...)
}

// Store returns the folder of the embedded store.
func (d Dir) Store() string { return d.Path("store") }

// Log returns the file that a controller in the background writes to.
func (d Dir) Log() string { return d.Path("controller.log") }

// Make creates the home unless it exists, and checks that it can be used.
func (d Dir) Make() error {
	err := os.MkdirAll(string(d), 0o700)
	if err == nil {
		const readWriteSearch = 7
		err = syscall.Access(string(d), readWriteSearch)
	}
	if err != nil {
		return fmt.Errorf("cannot use %s as ebb's home: %w; fix that, or set EBB_HOME", d, err)
	}
	return nil
}

// ErrLocked says that a controller has the home.
var ErrLocked = errors.New("a controller is running on this home already")

// Lock keeps other controllers off the home until the file is closed or the process ends.
func (d Dir) Lock() (*os.File, error) {
	if err := d.Make(); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.Path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot lock ebb's home: %w", err)
	}
	// Unlike flock's, this lock is not held on by a child between its fork and its exec.
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		file.Close()
		if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
			return nil, fmt.Errorf("%w: process %d has %s; stop it with `ebb shutdown`", ErrLocked, d.Holder(), d)
		}
		return nil, fmt.Errorf("cannot lock ebb's home: %w", err)
	}
	return file, nil
}

// Holder returns the process that has locked the home, 0 if none has, and -1 if it cannot be seen.
// The holder itself must not call it: closing the file would end its lock.
func (d Dir) Holder() int {
	file, err := os.Open(d.Path("lock"))
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	switch {
	case syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) != nil || lock.Type == syscall.F_UNLCK:
		return 0
	case lock.Pid <= 0:
		return -1
	}
	return int(lock.Pid)
}

// socketDir holds the socket. Only the owner can enter it, whatever the home's own mode.
const socketDir = "run"

// maxSocketPath is the longest path that a unix socket can have on any supported system.
const maxSocketPath = 100

// Socket returns the path of the API's socket.
func (d Dir) Socket() string { return d.Path(socketDir, "ebb.sock") }

// viaShortPath calls use with a path of the socket that the kernel accepts.
func (d Dir) viaShortPath(use func(path string) error) error {
	if len(d.Socket()) <= maxSocketPath {
		return use(d.Socket())
	}
	short, err := os.MkdirTemp("/tmp", "ebb")
	if err != nil {
		return err
	}
	defer os.RemoveAll(short)
	if err := os.Symlink(d.Path(socketDir), filepath.Join(short, socketDir)); err != nil {
		return err
	}
	return use(Dir(short).Socket())
}

// Listen opens the API's socket, in place of any that a dead controller left. The caller holds the lock.
func (d Dir) Listen() (l net.Listener, err error) {
	dir := d.Path(socketDir)
	if err = errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.RemoveAll(d.Socket())); err == nil {
		err = d.viaShortPath(func(path string) (err error) {
			l, err = net.Listen("unix", path)
			return err
		})
	}
	if err == nil {
		err = os.Chmod(d.Socket(), 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the controller's socket: %w", err)
	}
	return l, nil
}

// Dial connects to the API's socket.
func (d Dir) Dial(ctx context.Context) (conn net.Conn, err error) {
	err = d.viaShortPath(func(path string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// Write replaces a file in the home, wholly or not at all. Only the owner can read it.
func (d Dir) Write(name string, data []byte) error {
	path := d.Path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	part, err := os.CreateTemp(filepath.Dir(path), ".part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	_, err = part.Write(data)
	if err = errors.Join(err, part.Sync(), part.Close()); err != nil {
		return err
	}
	if err := os.Rename(part.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// Remove removes a file of the home for good, if it is there.
func (d Dir) Remove(name string) error {
	if err := os.Remove(d.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return syncDir(filepath.Dir(d.Path(name)))
}

// Has reports whether something of this name is in the home.
func (d Dir) Has(name string) bool {
	_, err := os.Lstat(d.Path(name))
	return err == nil
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Name returns the name of the home's controller. The first call makes one up, unless one is proposed.
func (d Dir) Name(proposed string) (string, error) {
	data, err := os.ReadFile(d.Path("name"))
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(data)), err
	}
	if proposed == "" {
		host, _ := os.Hostname()
		host, _, _ = strings.Cut(host, ".")
		proposed = regexp.MustCompile(`[^A-Za-z0-9_-]`).ReplaceAllString(host, "") + "-" + strings.ToLower(rand.Text()[:6])
	}
	return proposed, d.Write("name", []byte(proposed+"\n"))
}

// Machine returns an ID of this machine. It is derived from the system's own, which stays private.
func Machine() string {
	id, _ := os.ReadFile("/etc/machine-id")
	host, _ := os.Hostname()
	return MachineOf(string(id), host)
}

// MachineOf returns the ID of a machine, given its /etc/machine-id and its host name. Both count,
// because machines made from one image often share the first.
func MachineOf(systemID, hostname string) string {
	sum := sha256.Sum256([]byte("ebb " + strconv.Quote(strings.TrimSpace(systemID)) + strings.TrimSpace(hostname)))
	return hex.EncodeToString(sum[:6])
}
