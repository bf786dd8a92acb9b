package tofu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/ebb/internal/command/proc"
)

// interruptGrace is how long an interrupted run has to save its state before it is killed.
const interruptGrace = 30 * time.Second

// run runs tofu in the working folder and returns its standard output. That goes to a file and not
// a pipe, so a run outlives a killed controller and finishes what it began.
func (d *deployment) run(ctx context.Context, output string, args ...string) ([]byte, error) {
	binary, err := d.p.program(d.specDir)
	if err != nil {
		return nil, err
	}
	name := filepath.Base(binary) + " " + args[0]
	cmd := exec.Command(binary, args...)
	cmd.Dir = d.path(moduleDir)
	if cmd.Env, err = d.environment(); err != nil {
		return nil, err
	}
	for file, into := range map[string]*io.Writer{output: &cmd.Stdout, errFile: &cmd.Stderr} {
		f, err := os.OpenFile(d.path(file), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		*into = f
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	id, err := proc.Start(cmd, func(id proc.ID) error { return d.write(pidFile, []byte(id.String())) })
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", binary, err)
	}
	ended := context.AfterFunc(ctx, func() { interrupt(id) })
	failure := cmd.Wait()
	ended()
	stdout, err := os.ReadFile(d.path(output))
	switch {
	case failure == nil:
		return stdout, err
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s was interrupted: %w", name, context.Cause(ctx))
	}
	stderr, _ := os.ReadFile(d.path(errFile))
	return nil, fmt.Errorf("%s: %s", name, complaintOf(stdout, stderr, failure))
}

// interrupt asks tofu alone to stop, as it stops its own plugins in good order.
func interrupt(id proc.ID) {
	if !id.Alive() {
		return
	}
	_ = syscall.Kill(id.PID, syscall.SIGINT)
	grace, cancel := context.WithTimeout(context.Background(), interruptGrace)
	defer cancel()
	if id.Await(grace) != nil && id.Alive() {
		id.Signal(syscall.SIGKILL)
	}
}

// outlastOrphan waits for a run that a dead controller left behind.
func (d *deployment) outlastOrphan(ctx context.Context) error {
	text, _ := os.ReadFile(d.path(pidFile))
	id, ok := proc.Parse(string(text))
	if !ok || !id.Alive() || id.Await(ctx) == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		interrupt(id)
	}
	return fmt.Errorf("process %d, a run that an earlier controller began, had not finished: %w", id.PID, context.Cause(ctx))
}

// complaintOf returns why a run failed, in tofu's words and on one line.
func complaintOf(stdout, stderr []byte, failure error) string {
	if said := parseLog(stdout).errors; len(said) > 0 {
		return strings.Join(said[:min(len(said), 3)], "; ")
	}
	text := strings.Join(strings.Fields(strings.NewReplacer("│", "", "╷", "", "╵", "").Replace(string(stderr))), " ")
	if _, said, found := strings.Cut(text, "Error: "); found {
		return shorten(said)
	}
	var exit *exec.ExitError
	if text == "" || errors.As(failure, &exit) && !exit.Exited() {
		return failure.Error()
	}
	return shorten(text)
}

// read makes a run that changes nothing.
func (d *deployment) read(ctx context.Context, args ...string) (runLog, error) {
	release, err := d.p.takeSlot(ctx)
	if err != nil {
		return runLog{}, err
	}
	defer release()
	stdout, err := d.run(ctx, readFile, args...)
	return parseLog(stdout), err
}

func (p *provider) takeSlot(ctx context.Context) (release func(), err error) {
	select {
	case p.slots <- struct{}{}:
		return sync.OnceFunc(func() { <-p.slots }), nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%d other runs had not finished: %w", cap(p.slots), context.Cause(ctx))
	}
}

func (p *provider) program(specDir string) (string, error) {
	switch {
	case strings.Contains(p.Binary, "/"):
		return within(specDir, p.Binary), nil
	case p.Binary != "":
		return exec.LookPath(p.Binary)
	}
	for _, name := range []string{"tofu", "terraform"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither tofu nor terraform is on the controller's PATH: install one, or name it in the setting binary")
}

func (d *deployment) environment() ([]string, error) {
	// A shell's own workspace or arguments, such as a -target, are not meant for these runs.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "EBB_") || strings.HasPrefix(v, "TF_CLI_ARGS") || strings.HasPrefix(v, "TF_WORKSPACE=")
	})
	env = append(env, "TF_IN_AUTOMATION=1", "CHECKPOINT_DISABLE=1")
	if d.p.PluginDir == "" {
		// Without the second, a module that has no lock file downloads its plugins for each instance.
		env = append(env, "TF_PLUGIN_CACHE_DIR="+d.p.pluginCache(), "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE=1")
	}
	for name, value := range d.p.Env {
		text, err := d.p.env.Resolve(d.specDir, value)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", name, err)
		}
		env = append(env, name+"="+text)
	}
	return append(env, "TF_DATA_DIR="+d.path(dataDir)), nil
}
