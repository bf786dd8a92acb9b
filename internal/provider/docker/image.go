package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/core/model"
)

// binaryPath is where a built-in unit finds ebb.
const binaryPath = "/ebb/bin/ebb"

// imageOf makes sure that the daemon has the unit's image, and returns its name.
func (p *provider) imageOf(ctx context.Context, d *daemon, u model.Unit) (string, error) {
	if u.Image != "" {
		return u.Image, p.pull(ctx, d, u.Image)
	}
	return p.importBinary(ctx, d)
}

// pull fetches an image that the daemon lacks. One that it has is never pulled again, so that a
// restart neither needs the registry nor changes the software.
func (p *provider) pull(ctx context.Context, d *daemon, image string) error {
	if _, err := d.ImageInspect(ctx, image); !errdefs.IsNotFound(err) {
		return err
	}
	auth, err := p.credentialsFor(ctx, image)
	if err != nil {
		return err
	}
	progress, err := d.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: auth})
	if err == nil {
		defer progress.Close()
		err = awaitProgress(progress)
	}
	if err != nil {
		return fmt.Errorf("cannot pull %s: %w", image, err)
	}
	return nil
}

// awaitProgress reads a stream of progress messages, in which a failure comes after status 200.
func awaitProgress(r io.Reader) error {
	decoder := json.NewDecoder(r)
	for {
		var message struct {
			ErrorDetail *struct{ Message string }
		}
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.ErrorDetail != nil:
			return errors.New(message.ErrorDetail.Message)
		}
	}
}

// builtinImage is the image that holds nothing but ebb. Its lock keeps instances that start together
// from each sending the binary.
type builtinImage struct {
	sync.Mutex
	name string
}

func (p *provider) importBinary(ctx context.Context, d *daemon) (string, error) {
	p.builtin.Lock()
	defer p.builtin.Unlock()
	if p.builtin.name != "" {
		if _, err := d.ImageInspect(ctx, p.builtin.name); !errdefs.IsNotFound(err) {
			return p.builtin.name, err
		}
	}
	binary, err := p.binaryFor(ctx, d)
	if err != nil {
		return "", err
	}
	p.builtin.name = "ebb-builtin:" + digest(binary.data)
	if _, err := d.ImageInspect(ctx, p.builtin.name); !errdefs.IsNotFound(err) {
		return p.builtin.name, err
	}
	archive, err := pack([]entry{binary, {Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}}})
	if err != nil {
		return "", err
	}
	progress, err := d.ImageImport(ctx, client.ImageImportSource{Source: archive, SourceName: "-"}, p.builtin.name, client.ImageImportOptions{})
	if err == nil {
		defer progress.Close()
		err = awaitProgress(progress)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make an image of ebb: %w", err)
	}
	return p.builtin.name, nil
}

func (p *provider) copyBinary(ctx context.Context, d *daemon, id string) error {
	binary, err := p.binaryFor(ctx, d)
	if err != nil {
		return err
	}
	return d.extract(ctx, id, "/", []entry{binary})
}

// binaryFor returns ebb's own executable, if it can run in an empty container of that daemon.
func (p *provider) binaryFor(ctx context.Context, d *daemon) (entry, error) {
	const remedy = "give the unit an image and a command"
	version, err := d.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return entry{}, err
	}
	if version.Os != runtime.GOOS || version.Arch != runtime.GOARCH {
		return entry{}, fmt.Errorf("this ebb is built for %s/%s and Docker runs %s/%s: %s",
			runtime.GOOS, runtime.GOARCH, version.Os, version.Arch, remedy)
	}
	data, err := os.ReadFile(p.env.Binary)
	if err != nil {
		return entry{}, err
	}
	program, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return entry{}, fmt.Errorf("cannot read %s: %w", p.env.Binary, err)
	}
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return entry{}, errors.New("this ebb needs shared libraries, which a container lacks: build it with CGO_ENABLED=0, or " + remedy)
	}
	return entry{Header: tar.Header{Name: binaryPath[1:], Mode: 0o755}, data: data}, nil
}
