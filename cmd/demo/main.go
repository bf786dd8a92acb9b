// Command demo takes a real etcd cluster through ebb's main jobs with the ordinary command line,
// while a client writes to it. It fails if a write is lost or fails, or a process is left behind.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/command/proc"
	"example.com/ebb/internal/testkit/load"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-OF-EBB")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "The demonstration failed:", err)
		os.Exit(1)
	}
}

type demo struct {
	ctx         context.Context
	binary, dir string
}

func run(binary string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	d := demo{ctx: ctx}
	if d.binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	if d.dir, err = os.MkdirTemp("", "ebb-demo"); err != nil {
		return err
	}
	if d.dir, err = filepath.EvalSymlinks(d.dir); err != nil {
		return err
	}
	tally, err := d.show()
	d.ctx = context.Background()
	if err = errors.Join(err, d.clearUp(err != nil)); err == nil {
		fmt.Printf("\n%v.\nEvery acknowledged write was read back, and no process is left.\n", tally)
	}
	return err
}

func (d demo) show() (tally load.Tally, err error) {
	if err := d.ebb("init", "apply", "status"); err != nil {
		return tally, err
	}
	kv, err := d.status()
	if err != nil {
		return tally, err
	}
	writer, err := load.Start(load.Endpoints(kv), 2*time.Millisecond)
	if err != nil {
		return tally, err
	}
	defer writer.Close()
	fmt.Println("\n# From here on a client writes without a break.")
	if err := d.ebb("scale kv 5", "scale kv 3 --yes"); err != nil {
		return tally, err
	}
	if kv, err = d.status(); err != nil {
		return tally, err
	}
	i := slices.IndexFunc(kv.Instances, func(in api.Instance) bool { return in.Leader })
	if i < 0 {
		return tally, errors.New("the cluster has no leader")
	}
	fmt.Printf("\n# %s is the leader.\n", kv.Instances[i].Name)
	if err := d.ebb("remove "+kv.Instances[i].Name+" --yes", "scale kv 3", "replace kv --yes", "restart kv", "status", "volumes"); err != nil {
		return tally, err
	}
	if tally, err = writer.Finish(); err == nil && tally.Failed > 0 {
		err = errors.New(tally.String())
	}
	return tally, err
}

func (d demo) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(d.ctx, d.binary, strings.Fields(line)...)
	cmd.Dir, cmd.Stderr = d.dir, os.Stderr
	cmd.Env = append(os.Environ(), "EBB_HOME="+filepath.Join(d.dir, "home"), "EBB_SERVER=")
	return cmd
}

func (d demo) ebb(lines ...string) error {
	for _, line := range lines {
		fmt.Println("\n$ ebb", line)
		cmd := d.command(line)
		cmd.Stdout = os.Stdout
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("ebb %s: %w", line, err)
		}
	}
	return nil
}

func (d demo) status() (api.Group, error) {
	var status api.Status
	out, err := d.command("status kv -o json").Output()
	if err == nil {
		err = json.Unmarshal(out, &status)
	}
	if err != nil {
		return api.Group{}, err
	}
	return status.Stacks[0].Groups[0], nil
}

// clearUp destroys the cluster, and checks by the system's word that nothing is left.
func (d demo) clearUp(force bool) error {
	destroy := "destroy --all --destroy-data --yes --timeout 2m"
	if force {
		destroy += " --force"
	}
	err := errors.Join(d.ebb(destroy), d.ebb("shutdown"))
	left := proc.Within(d.dir)
	for wait := 0; len(left) > 0 && wait < 100; wait++ { // the controller lets go of its home just before it exits
		time.Sleep(20 * time.Millisecond)
		left = proc.Within(d.dir)
	}
	for _, pid := range left {
		err = errors.Join(err, fmt.Errorf("process %d was left behind", pid), syscall.Kill(pid, syscall.SIGKILL))
	}
	return errors.Join(err, os.RemoveAll(d.dir))
}
