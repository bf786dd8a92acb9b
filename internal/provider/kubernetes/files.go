package kubernetes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

const (
	filesDir = "/ebb/files"
	// digestFile tells a container which version of the files the kubelet has put there.
	digestFile = ".ebb-digest"
)

// FilesDir is the same in every container.
func (p *provider) FilesDir(*model.Subject) string { return filesDir }

func digest(data []byte) string { return fmt.Sprintf("%.12x", sha256.Sum256(data)) }

func digestOfFiles(units ...model.Unit) string {
	all := map[string]string{}
	for _, u := range units {
		maps.Copy(all, u.Files)
	}
	data, _ := json.Marshal(all) // a map of strings
	return digest(data)
}

// noteLoaded names the annotation that holds the digest of the files that a unit last read.
func noteLoaded(u model.Unit) string { return ownPrefix + "loaded-" + digest([]byte(u.Name)) }

func filesOf(units []model.Unit) map[string]string {
	files := map[string]string{}
	for _, u := range units {
		maps.Copy(files, u.Files)
	}
	if len(files) > 0 {
		files[digestFile] = digestOfFiles(units...)
	}
	return files
}

// fileKey stands for a file's name, which may hold characters that a Secret's keys cannot.
func fileKey(name string) string { return "file." + digest([]byte(name)) }

func secretKey(u model.Unit, variable string) string { return "env." + u.Name + "." + variable }

// storeSecret makes the instance's Secret hold its files and secret variables, and nothing older.
func (c *cluster) storeSecret(ctx context.Context, s *model.Subject) error {
	data := map[string][]byte{}
	for name, content := range filesOf(s.Units) {
		data[fileKey(name)] = []byte(content)
	}
	for _, u := range s.Units {
		for _, v := range u.Secrets {
			name, value, _ := strings.Cut(v, "=")
			data[secretKey(u, name)] = []byte(value)
		}
	}
	old, err := get[struct {
		object
		Data map[string][]byte
	}](ctx, c, secrets, nameOf(s.Instance))
	switch {
	case err != nil || old == nil && len(data) == 0:
		return err
	case old == nil:
		return c.create(ctx, secrets, metaOf(s.Instance), fields{"data": data})
	case maps.EqualFunc(old.Data, data, func(a, b []byte) bool { return string(a) == string(b) }):
		return nil
	}
	if err := old.own(secrets, labelID, s.ID); err != nil {
		return err
	}
	for key := range old.Data {
		if _, kept := data[key]; !kept {
			data[key] = nil // null, which a merge patch takes for a delete
		}
	}
	return c.patch(ctx, secrets, &old.object, fields{}, fields{"data": data})
}

// Refresh writes the files, and reloads a unit once the kubelet has passed them on to it.
func (p *provider) Refresh(ctx context.Context, s *model.Subject) error {
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return err
	}
	running, err := c.podOf(ctx, s.Instance)
	if err != nil || running == nil || running.going() || running.ended() {
		return err
	}
	note := func(key, value string) error {
		if running.Metadata.Annotations[key] == value {
			return nil
		}
		return c.patch(ctx, pods, &running.object, fields{"annotations": fields{key: value}}, fields{})
	}
	if err := c.storeSecret(ctx, s); err != nil {
		return err
	}
	// A change of the Pod makes the kubelet look at the Secret now, and not at its next round.
	if err := note(noteFiles, digestOfFiles(s.Units...)); err != nil {
		return err
	}
	for _, u := range s.Units {
		if len(u.Files) == 0 || len(u.Reload) == 0 || running.Metadata.Annotations[noteLoaded(u)] == digestOfFiles(u) {
			continue
		}
		switch state := running.unit(u.Name); state.State {
		case model.Off:
			continue
		case model.Starting:
			return model.Pendingf("unit %s is starting, and is reloaded once it runs", u.Name)
		}
		// A reload that is cut short may have read either version.
		if err := note(noteLoaded(u), "unknown"); err != nil {
			return err
		}
		if err := c.reload(ctx, s, u); err != nil {
			return fmt.Errorf("cannot reload unit %s: %w", u.Name, err)
		}
		if err := c.patch(ctx, pods, &running.object, fields{"annotations": fields{noteLoaded(u): digestOfFiles(u)}}, fields{}); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) reload(ctx context.Context, s *model.Subject, u model.Unit) error {
	run := func(args ...string) (model.Output, error) {
		out, err := c.exec(ctx, nameOf(s.Instance), u.Name, model.Exec{Args: args, Tail: true})
		if err == nil {
			err = command.Failure(args[0], out)
		}
		return out, err
	}
	err := briefly(ctx, func() error {
		out, err := run("cat", path.Join(filesDir, digestFile))
		if err == nil && string(out.Stdout) != digestOfFiles(s.Units...) {
			return model.Pendingf("the kubelet has not yet given it the new files")
		}
		return err
	})
	if err == nil {
		_, err = run(u.Reload...)
	}
	return err
}
