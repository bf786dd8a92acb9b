package docker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/core/model"
)

func (p *provider) Start(ctx context.Context, s *model.Subject) error {
	d, err := p.daemonOf(s)
	if err != nil {
		return err
	}
	defer d.changed(s.Group, s.ID)
	boxes, err := d.boxes(ctx, labelID, s.ID)
	if err != nil {
		return err
	}
	if len(boxes) == 0 || boxes[0].order() != 0 || !boxes[0].up() {
		if boxes, err = d.clearAway(ctx, s, boxes); err != nil {
			return err
		}
	}
	var mainID string
	for i, u := range s.Units {
		var b box
		if at := slices.IndexFunc(boxes, func(b box) bool { return b.unit() == u.Name }); at >= 0 {
			b = boxes[at]
		}
		switch {
		case b.up():
		case s.Revive && !u.Revives && i == 0:
			return nil
		case s.Revive && !u.Revives:
		default:
			if b.ID, err = p.startUnit(ctx, d, s, i, b, mainID); err != nil {
				return fmt.Errorf("cannot start unit %s: %w", u.Name, err)
			}
		}
		if i == 0 {
			mainID = b.ID
		}
	}
	return nil
}

// clearAway stops what outlived the main unit, and removes the containers of units that the revision
// no longer has. It returns the rest.
func (d *daemon) clearAway(ctx context.Context, s *model.Subject, boxes []box) ([]box, error) {
	if err := d.stop(ctx, s, boxes); err != nil {
		return nil, err
	}
	var kept []box
	for _, b := range boxes {
		if slices.ContainsFunc(s.Units, func(u model.Unit) bool { return u.Name == b.unit() }) {
			b.State = container.StateExited
			kept = append(kept, b)
		} else if err := d.remove(ctx, b); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// startUnit starts s.Units[i] and returns its container's ID. The old container is used again if it
// still fits, since it holds the output that explains a crash.
func (p *provider) startUnit(ctx context.Context, d *daemon, s *model.Subject, i int, old box, mainID string) (string, error) {
	u := s.Units[i]
	for name := range s.Volumes {
		if err := checkVolume(ctx, d, s, name); err != nil {
			return "", err
		}
	}
	image, err := p.imageOf(ctx, d, u)
	if err != nil {
		return "", err
	}
	wanted, err := p.containerFor(s, i, image, mainID)
	if err != nil {
		return "", err
	}
	id := old.ID
	fits, err := d.fits(ctx, old, wanted)
	if err != nil {
		return "", err
	}
	if !fits {
		if old.ID != "" {
			if err := d.remove(ctx, old); err != nil {
				return "", err
			}
		}
		if err := d.limitLog(ctx, &wanted.HostConfig.LogConfig); err != nil {
			return "", err
		}
		made, err := d.ContainerCreate(ctx, wanted)
		if err != nil {
			return "", err
		}
		id = made.ID
	}
	if err := p.furnish(ctx, d, s, u, id); err != nil {
		return "", err
	}
	_, err = d.ContainerStart(ctx, id, client.ContainerStartOptions{})
	return id, err
}

// limitLog bounds Docker's usual log, which has no limit of its own. It leaves alone a log that the
// properties describe, and a daemon with another driver.
func (d *daemon) limitLog(ctx context.Context, log *container.LogConfig) error {
	if log.Type != "" || len(log.Config) > 0 {
		return nil
	}
	about, err := d.Info(ctx, client.InfoOptions{})
	if err == nil && about.Info.LoggingDriver == "json-file" {
		log.Config = map[string]string{"max-size": "8m", "max-file": "2"}
	}
	return err
}

// fits reports whether b was made from the same request. Secrets are in no label, not even hashed,
// so they are compared with what the container has.
func (d *daemon) fits(ctx context.Context, b box, wanted client.ContainerCreateOptions) (bool, error) {
	if b.Labels[labelConfig] != wanted.Config.Labels[labelConfig] {
		return false, nil
	}
	found, err := d.ContainerInspect(ctx, b.ID, client.ContainerInspectOptions{})
	if err != nil || found.Container.Config == nil {
		return false, err
	}
	has := found.Container.Config.Env
	return !slices.ContainsFunc(wanted.Config.Env, func(v string) bool { return !slices.Contains(has, v) }), nil
}

func (p *provider) containerFor(s *model.Subject, i int, image, mainID string) (client.ContainerCreateOptions, error) {
	u := s.Units[i]
	hostConfig, err := hostConfigOf(s.Properties)
	if err != nil {
		return client.ContainerCreateOptions{}, err
	}
	hostConfig.Mounts = append(hostConfig.Mounts, mount.Mount{
		Type: mount.TypeVolume, Source: filesVolume(s.ID), Target: filesDir,
		// Docker makes this one again if it was pruned, and it must then be found by its labels.
		VolumeOptions: &mount.VolumeOptions{Labels: labelsOf(s)},
	})
	for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
		hostConfig.Mounts = append(hostConfig.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: dataVolume(s.Volumes[name].ID), Target: mountedAt(s, name),
		})
	}
	config := &container.Config{Image: image, User: u.User, Entrypoint: u.Command, Labels: labelsOf(s)}
	if u.Builtin {
		config.Entrypoint = append([]string{binaryPath}, u.Command...)
	}
	config.Env = lastOfEach(append([]string{"EBB_FILES=" + filesDir}, u.Env...))
	config.Labels[labelUnit], config.Labels[labelOrder] = u.Name, strconv.Itoa(i)
	wanted := client.ContainerCreateOptions{
		Name:   strings.Join([]string{"ebb", s.Group.Stack(), s.Name, u.Name, s.ID}, "-"),
		Config: config, HostConfig: hostConfig,
	}
	if err := p.connect(&wanted, s, mainID); err != nil {
		return wanted, err
	}
	request, err := json.Marshal(wanted)
	config.Labels[labelConfig] = digest(request)
	config.Env = lastOfEach(append(config.Env, u.Secrets...))
	return wanted, err
}

func mountedAt(s *model.Subject, volume string) string {
	if at := s.Volumes[volume].Path; at != "" {
		return at
	}
	return mountPoint(s.Spec, volume)
}

// lastOfEach sorts NAME=VALUE pairs by name, and keeps the last value of each name.
func lastOfEach(env []string) []string {
	byName := map[string]string{}
	for _, v := range env {
		name, _, _ := strings.Cut(v, "=")
		byName[name] = v
	}
	return slices.Sorted(maps.Values(byName))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

func (p *provider) Stop(ctx context.Context, s *model.Subject) error {
	d, err := p.daemonOf(s)
	if err != nil {
		return err
	}
	defer d.changed(s.Group, s.ID)
	boxes, err := d.boxes(ctx, labelID, s.ID)
	if err == nil && s.Supervised != "" { // a stop alone holds until the next start
		err = d.setPolicy(ctx, boxes, container.RestartPolicyDisabled)
	}
	if err != nil {
		return err
	}
	return d.stop(ctx, s, boxes)
}

func (d *daemon) stop(ctx context.Context, s *model.Subject, boxes []box) error {
	seconds := int(min(math.Ceil(s.StopTimeout.Seconds()), math.MaxInt32))
	for _, b := range slices.Backward(boxes) {
		if !b.up() && b.State != container.StateRestarting {
			continue
		}
		_, err := d.ContainerStop(ctx, b.ID, client.ContainerStopOptions{Timeout: &seconds})
		if err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("cannot stop unit %s: %w", b.unit(), err)
		}
	}
	return nil
}
