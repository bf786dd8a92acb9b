package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

const filesDir = "/ebb/files"

// FilesDir is the same in every container.
func (p *provider) FilesDir(*model.Subject) string { return filesDir }

// loadedMark names the file that holds the digest of the files that a unit last read.
func loadedMark(u model.Unit) string { return ".loaded-" + u.Name }

func digestOfFiles(u model.Unit) string {
	data, _ := json.Marshal(u.Files) // A map of strings always marshals.
	return digest(data)
}

// furnish puts into a container what its unit needs before it starts.
func (p *provider) furnish(ctx context.Context, d *daemon, s *model.Subject, u model.Unit, id string) error {
	if u.Builtin && u.Image != "" {
		if err := p.copyBinary(ctx, d, id); err != nil {
			return err
		}
	}
	if err := d.handOverVolumes(ctx, s, u, id); err != nil {
		return err
	}
	files := map[string]string{}
	for _, each := range s.Units {
		maps.Copy(files, each.Files)
	}
	if len(files) == 0 {
		return nil
	}
	files[loadedMark(u)] = digestOfFiles(u)
	return d.write(ctx, id, files)
}

// handOverVolumes gives the volumes to a main unit whose user is a number. Docker makes them root's.
func (d *daemon) handOverVolumes(ctx context.Context, s *model.Subject, u model.Unit, id string) error {
	user, group, _ := strings.Cut(u.User, ":")
	uid, _ := strconv.Atoi(user)
	gid, _ := strconv.Atoi(group)
	if uid == 0 || u.Name != s.Units[0].Name {
		return nil
	}
	for name := range s.Volumes {
		at := mountedAt(s, name)
		root := tar.Header{Typeflag: tar.TypeDir, Name: path.Base(at) + "/", Mode: 0o750, Uid: uid, Gid: gid}
		if err := d.extract(ctx, id, path.Dir(at), []entry{{Header: root}}); err != nil {
			return fmt.Errorf("cannot give volume %s to user %s: %w", name, u.User, err)
		}
	}
	return nil
}

func (p *provider) Refresh(ctx context.Context, s *model.Subject) error {
	d, err := p.daemonOf(s)
	if err != nil {
		return err
	}
	boxes, err := d.boxes(ctx, labelID, s.ID)
	if err != nil {
		return err
	}
	for _, u := range s.Units {
		at := slices.IndexFunc(boxes, func(b box) bool { return b.unit() == u.Name })
		if at < 0 || len(u.Files) == 0 {
			continue
		}
		if err := d.refresh(ctx, boxes[at], u); err != nil {
			return fmt.Errorf("cannot refresh unit %s: %w", u.Name, err)
		}
	}
	return nil
}

// refresh writes the mark last, so that a reload that failed or was cut short is run again.
func (d *daemon) refresh(ctx context.Context, b box, u model.Unit) error {
	loaded, err := d.read(ctx, b.ID, loadedMark(u))
	if err != nil || loaded == digestOfFiles(u) {
		return err
	}
	files := maps.Clone(u.Files)
	files[loadedMark(u)] = ""
	if err := d.write(ctx, b.ID, files); err != nil {
		return err
	}
	if b.up() && len(u.Reload) > 0 {
		out, err := d.exec(ctx, b.ID, model.Exec{Args: u.Reload})
		if err != nil {
			return err
		}
		if err := command.Failure(u.Reload[0], out); err != nil {
			return err
		}
	}
	return d.write(ctx, b.ID, map[string]string{loadedMark(u): digestOfFiles(u)})
}

// write makes files readable by any user of the container. On the machine, Docker keeps its volumes
// from all but root.
func (d *daemon) write(ctx context.Context, id string, files map[string]string) error {
	var entries []entry
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, entry{Header: tar.Header{Name: name, Mode: 0o644}, data: []byte(files[name])})
	}
	return d.extract(ctx, id, filesDir, entries)
}

// read returns the start of a file, or "" if there is none.
func (d *daemon) read(ctx context.Context, id, name string) (string, error) {
	got, err := d.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: path.Join(filesDir, name)})
	if errdefs.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer got.Content.Close()
	archive := tar.NewReader(got.Content)
	if _, err := archive.Next(); err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(archive, 1<<10))
	return string(data), err
}

type entry struct {
	tar.Header
	data []byte
}

func (d *daemon) extract(ctx context.Context, id, dir string, entries []entry) error {
	archive, err := pack(entries)
	if err != nil {
		return err
	}
	_, err = d.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: dir, Content: archive})
	return err
}

func pack(entries []entry) (io.Reader, error) {
	var buf bytes.Buffer
	archive := tar.NewWriter(&buf)
	for _, e := range entries {
		e.Size, e.ModTime = int64(len(e.data)), time.Now()
		if err := archive.WriteHeader(&e.Header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.data); err != nil {
			return nil, err
		}
	}
	return &buf, archive.Close()
}
