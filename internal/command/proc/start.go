package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// gate becomes the command once it reads a line, and exits if its parent dies first. The shell keeps
// a copy of descriptor 4 that closes on exec, so the parent learns whether the exec succeeded.
const gate = `read -r _ <&3 || exit 1; trap '{ echo >&4; } 2>/dev/null' EXIT; { exec "$@"; } 3<&- 4>&-`

// execWait bounds the wait for the gate's exec, for a shell that lets descriptor 4 through.
const execWait = 2 * time.Second

// ErrNoExec says that the kernel would not run the program. The shell's reason is on its stderr.
var ErrNoExec = errors.New("it is not a program that this machine can run")

// Start starts cmd in a session of its own, and calls record before the program runs. So no crash
// leaves a program running that was not recorded. cmd.ExtraFiles move up to descriptor 5.
// After an error there is nothing to wait for.
func Start(cmd *exec.Cmd, record func(ID) error) (ID, error) {
	if err := findProgram(cmd.Args[0], cmd.Dir, cmd.Environ()); err != nil {
		return ID{}, err
	}
	held, release, err := os.Pipe()
	if err != nil {
		return ID{}, err
	}
	defer release.Close()
	outcome, report, err := os.Pipe()
	if err != nil {
		held.Close()
		return ID{}, err
	}
	defer outcome.Close()

	cmd.Path, cmd.Err = "/bin/sh", nil
	cmd.Args = append([]string{"sh", "-c", gate, "ebb"}, cmd.Args...)
	cmd.ExtraFiles = append([]*os.File{held, report}, cmd.ExtraFiles...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	held.Close()
	report.Close()
	if err != nil {
		return ID{}, err
	}

	id, err := Identify(cmd.Process.Pid)
	if err == nil {
		err = record(id)
	}
	if err == nil {
		err = open(release, outcome)
	}
	if err != nil {
		release.Close()
		_ = cmd.Wait() // it failed, and err says why
		return ID{}, err
	}
	return id, nil
}

func open(release, outcome *os.File) error {
	if _, err := release.WriteString("\n"); err != nil {
		return err
	}
	_ = outcome.SetReadDeadline(time.Now().Add(execWait))
	if n, _ := outcome.Read(make([]byte, 1)); n > 0 {
		return ErrNoExec
	}
	return nil
}

// findProgram looks for a program as the gate will, to say plainly what is wrong.
func findProgram(name, dir string, env []string) error {
	if _, err := os.Stat(dir); dir != "" && err != nil {
		return fmt.Errorf("its folder %s cannot be entered: %w", dir, errors.Unwrap(err))
	}
	if strings.Contains(name, "/") {
		return checkProgram(within(dir, name))
	}
	path, set := "", false
	for _, v := range env {
		if value, ok := strings.CutPrefix(v, "PATH="); ok {
			path, set = value, true
		}
	}
	for _, folder := range filepath.SplitList(path) {
		if checkProgram(within(dir, filepath.Join(folder, name))) == nil {
			return nil
		}
	}
	if !set {
		return nil // the shell has a path of its own
	}
	return errors.New("there is no such program in PATH")
}

func within(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func checkProgram(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist", path)
	case err != nil:
		return err
	case info.IsDir() || info.Mode()&0o111 == 0:
		return fmt.Errorf("%s is not executable", path)
	}
	return nil
}
