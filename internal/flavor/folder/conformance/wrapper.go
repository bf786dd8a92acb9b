package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"example.com/ebb/internal/core/model"
)

// The files by which the suite and the wrapper talk.
const (
	// holdFile keeps drains from ending, and heldFile says that one has been held.
	holdFile = "hold"
	heldFile = "held"
	// killedFolder has a file for each step and instance whose first run has been killed.
	killedFolder = "killed"
)

const (
	killWithin = 150 * time.Millisecond
	exitKilled = 137
)

// Wrap takes the place of a flavor's program during a test, and returns the exit code. It kills the first
// run of each step for each instance, and runs each step that changes something twice.
func Wrap(control, program, step string) int {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return fail(err)
	}
	run := func(stdout io.Writer) *exec.Cmd {
		cmd := exec.Command(program, step)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), stdout, os.Stderr
		return cmd
	}
	op := model.Op(step)
	// A snapshot that fails is not tried again.
	repeated := op != model.OpSnapshot && op != model.OpVerifySnapshot
	if mark, err := os.OpenFile(filepath.Join(control, killedFolder, step+"."+os.Getenv("EBB_ID")), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = mark.Close()
		if kill(run(io.Discard)); repeated {
			fmt.Fprintln(os.Stderr, "the test has killed it")
			return exitKilled
		}
	}
	if _, err := os.Stat(filepath.Join(control, holdFile)); err == nil && op == model.OpDrain {
		fmt.Println(1)
		return fail(os.WriteFile(filepath.Join(control, heldFile), nil, 0o600))
	}
	if op.Changes() {
		if code := fail(run(io.Discard).Run()); code != 0 {
			return code
		}
	}
	return fail(run(os.Stdout).Run())
}

// kill ends a command and its children at a random moment, unless it has ended by then.
func kill(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if cmd.Start() != nil {
		return // the next run says why
	}
	timer := time.AfterFunc(rand.N(killWithin), func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	_ = cmd.Wait() // ebb is told that it was killed either way
	timer.Stop()
}

func fail(err error) int {
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() > 0 {
		return exit.ExitCode()
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
