package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/folder"
	"example.com/ebb/internal/spec/bundle"
)

const group = "test/db"

// cluster is a throwaway home with one group of the flavor, which ebb's own binary drives.
type cluster struct {
	Options
	// root holds the spec, the home, the wrapper's files and a copy of the folder.
	root string
	// rounds counts the writes that have succeeded.
	rounds int
}

func (c *cluster) path(names ...string) string {
	return filepath.Join(append([]string{c.root}, names...)...)
}

// prepare copies the folder with the wrapper in the place of its program, and writes the spec.
func (c *cluster) prepare() error {
	packed, err := bundle.Pack(c.Dir, []string{"."})
	if err != nil {
		return err
	}
	hook, real := c.path("flavor", c.Folder.Hook), "./"+c.Folder.Hook+".tested"
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s flavor wrap %s %s \"$1\"\n", shell.Quote(c.Binary), shell.Quote(c.root), shell.Quote(real))
	var spec strings.Builder
	fmt.Fprintf(&spec, "version: 1\nstack: test\ngroups:\n  db:\n    size: %d\n    provider: process\n    deadline: %s\n    poll: 1s\n", c.Folder.Test.Size, model.Duration(c.Deadline))
	spec.WriteString("    update: {readyFor: 0s}\n    removal: {keepData: 0s, stopTimeout: 30s}\n")
	if c.Folder.Takes(model.OpSnapshot) {
		spec.WriteString("    snapshots: {to: snapshots}\n")
	}
	spec.WriteString("    flavor:\n      from: flavor\n")
	for _, setting := range c.Settings {
		spec.WriteString("      " + strings.Replace(setting, "=", ": ", 1) + "\n")
	}
	if err := bundle.Unpack(packed, c.path("flavor")); err != nil {
		return err
	}
	return errors.Join(
		os.Rename(hook, c.path("flavor", real)), os.WriteFile(hook, []byte(wrapper), 0o700),
		os.Mkdir(c.path("tmp"), 0o700), // for what a step leaves when it is killed
		os.Mkdir(c.path(killedFolder), 0o700), os.WriteFile(c.path("ebb.yaml"), []byte(spec.String()), 0o600),
	)
}

// run returns what a command prints. Its error has the end of what the command has said.
func (c *cluster) run(ctx context.Context, dir string, env []string, stdin []byte, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "EBB_") })
	cmd.Dir, cmd.Env = dir, append(cmd.Env, env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, command.LastLines(stderr.String(), 12))
	}
	return stdout.Bytes(), nil
}

func (c *cluster) output(ctx context.Context, args ...string) ([]byte, error) {
	out, err := c.run(ctx, c.root, []string{"EBB_HOME=" + c.path("home"), "TMPDIR=" + c.path("tmp")}, nil, append([]string{c.Binary}, args...)...)
	if err != nil {
		return nil, fmt.Errorf("ebb %s: %w", strings.Join(args, " "), err)
	}
	return out, nil
}

func (c *cluster) ebb(ctx context.Context, args ...string) error {
	_, err := c.output(ctx, args...)
	return err
}

func (c *cluster) status(ctx context.Context) (api.Group, error) {
	var status api.Status
	out, err := c.output(ctx, "status", group, "-o", "json")
	if err == nil {
		err = json.Unmarshal(out, &status)
	}
	if err != nil {
		return api.Group{}, err
	}
	return status.Stacks[0].Groups[0], nil
}

// client runs the author's write or verify command in the author's own folder.
func (c *cluster) client(ctx context.Context, args []string, round int) error {
	g, err := c.status(ctx)
	if err != nil {
		return err
	}
	var members []*model.InstanceInfo
	for _, in := range g.Instances {
		info := &model.InstanceInfo{Name: in.Name, Phase: in.Phase, Address: in.Address, Ports: in.Ports, Volumes: map[string]model.Attachment{}}
		for name, path := range in.Volumes {
			info.Volumes[name] = model.Attachment{Path: path}
		}
		members = append(members, info)
	}
	env := []string{fmt.Sprint("EBB_ROUND=", round), "EBB_MEMBERS=" + folder.MemberTable(members)}
	var conn model.Connection
	if out, err := c.output(ctx, "connect", group, "-o", "json"); err == nil && json.Unmarshal(out, &conn) == nil { // or it has no client
		for name, value := range conn.Env {
			env = append(env, name+"="+value)
		}
	}
	input, _ := json.Marshal(g) // it has been JSON before
	ctx, cancel := context.WithTimeout(ctx, c.Deadline)
	defer cancel()
	_, err = c.run(ctx, c.Dir, env, input, args...)
	return err
}

// check demands all that was written so far, and writes more.
func (c *cluster) check(ctx context.Context) error {
	if c.rounds > 0 {
		if err := c.client(ctx, c.Folder.Test.Verify, c.rounds); err != nil {
			return fmt.Errorf("data is lost, or cannot be read: the verify command fails: %w", err)
		}
	}
	if err := c.client(ctx, c.Folder.Test.Write, c.rounds+1); err != nil {
		return fmt.Errorf("the write command fails: %w", err)
	}
	c.rounds++
	return nil
}
