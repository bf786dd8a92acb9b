package scripted

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/keylock"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// receive takes a file name and a size. A copy that was cut short never gets the name.
const receive = `cat >"$1.part" && [ "$(wc -c <"$1.part")" -eq "$2" ] && chmod 755 "$1.part" && mv -f "$1.part" "$1"`

// binary is ebb's own executable, named after its content.
type binary struct {
	path    string
	sending keylock.Set // by host

	mu     sync.Mutex
	hashed os.FileInfo
	digest string
}

func newBinary(env adapter.Env) *binary { return &binary{path: env.Binary} }

// name follows an upgrade that replaces the file under a running controller.
func (b *binary) name() (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f, info, err := b.open()
	if err != nil {
		return "", err
	}
	defer f.Close()
	if b.hashed == nil || !os.SameFile(b.hashed, info) || !b.hashed.ModTime().Equal(info.ModTime()) {
		sum := sha256.New()
		if _, err := io.Copy(sum, f); err != nil {
			return "", fmt.Errorf("cannot read ebb's own binary: %w", err)
		}
		b.hashed, b.digest = info, fmt.Sprintf("%x", sum.Sum(nil)[:8])
	}
	return "ebb-" + b.digest + ".bin", nil
}

func (b *binary) open() (*os.File, os.FileInfo, error) {
	f, err := os.Open(b.path)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read ebb's own binary: %w", err)
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// deliver puts ebb's binary in the instance's folder. Instances on one host share it by hard links,
// so it is sent once and goes with the last of them.
func (p *Provider) deliver(ctx context.Context, s *model.Subject) error {
	name, err := p.binary.name()
	if err != nil {
		return err
	}
	unlock, err := p.binary.sending.Lock(ctx, s.On.ID)
	if err != nil {
		return err
	}
	defer unlock()
	platform, err := p.call(ctx, s, fmt.Sprintf("make_folder \"$dir\"\ndrop_binaries %[1]s\nhave_binary %[1]s || uname -sm", shell.Quote(name)))
	switch platform = strings.TrimSpace(platform); {
	case err != nil || platform == "":
		return err
	case !runsOn(platform):
		return fmt.Errorf("cannot copy ebb to host %s: it is %s, and this ebb is built for %s/%s; give the unit a command that the host has",
			s.On.Name, platform, runtime.GOOS, runtime.GOARCH)
	}
	if err := p.send(ctx, s.On, path.Join(s.Handle, name)); err != nil {
		return fmt.Errorf("cannot copy ebb to host %s: %w", s.On.Name, err)
	}
	return nil
}

// runsOn reads the output of `uname -sm`.
func runsOn(platform string) bool {
	return strings.ToLower(platform) == runtime.GOOS+" "+unameOf(runtime.GOARCH)
}

// unameOf returns Linux's name for one of Go's architectures.
func unameOf(arch string) string {
	return cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64", "386": "i686", "arm": "armv7l"}[arch], arch)
}

func (p *Provider) send(ctx context.Context, h *model.Host, target string) error {
	f, info, err := p.binary.open()
	if err != nil {
		return err
	}
	defer f.Close()
	return p.feed(ctx, h, f, receive, target, strconv.FormatInt(info.Size(), 10))
}

// feed runs a script on a host, with data on its standard input.
func (p *Provider) feed(ctx context.Context, h *model.Host, data io.Reader, script string, args ...string) error {
	args = append([]string{"sh", "-c", script, "ebb"}, args...)
	conn, err := p.env.Runner.Pipe(ctx, command.Request{Exec: model.Exec{Args: args}, Host: h})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = io.Copy(conn, data) // the host knows better why a copy fell short
	_ = conn.CloseWrite()
	if _, err = io.Copy(io.Discard, conn); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
