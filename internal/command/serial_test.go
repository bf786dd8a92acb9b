package command_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// failingJob is what the test binary runs when it stands in for a controller.
type failingJob struct {
	Home    string
	Request command.Request
	Timeout time.Duration
}

func TestMain(m *testing.M) {
	var job failingJob
	if json.Unmarshal([]byte(os.Getenv("DOOMED_JOB")), &job) != nil {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithTimeout(context.Background(), job.Timeout)
	defer cancel()
	_, _ = command.NewRunner(job.Home).Run(ctx, job.Request)
}

// killWhileRunning has a controller run the job, and kills it once begun returns.
func killWhileRunning(t *testing.T, job failingJob, begun func()) {
	t.Helper()
	text, _ := json.Marshal(job)
	controller := exec.Command(os.Args[0])
	controller.Env = append(os.Environ(), "DOOMED_JOB="+string(text))
	if err := controller.Start(); err != nil {
		t.Fatal(err)
	}
	begun()
	_ = controller.Process.Kill()
	_ = controller.Wait()
}

func withSerial(serial string, req command.Request) command.Request {
	req.Serial = serial
	return req
}

func serial(t *testing.T, h *model.Host) {
	t.Run("WaitsForTheOrphan", func(t *testing.T) {
		home, dir := t.TempDir(), t.TempDir()
		orphan := script(h, `: >"$1/begun"; until [ -e "$1/go" ]; do sleep 0.02; done; sleep 0.1; : >"$1/done"`, dir)
		killWhileRunning(t, failingJob{home, withSerial("a", orphan), time.Hour}, func() { awaitFile(t, dir+"/begun") })
		r := newRunner(t, home)
		mustRun(t, r, withSerial("b", script(h, `: >"$1/go"`, dir)))
		mustRun(t, r, withSerial("a", script(h, `[ -e "$1/done" ]`, dir)))
	})
	t.Run("KillsItAtTheCallersTimeout", func(t *testing.T) {
		home := t.TempDir()
		fifo, opened, ended := held(t)
		killWhileRunning(t, failingJob{home, withSerial("a", script(h, `sleep 600 >"$1"`, fifo)), time.Hour}, opened)
		r, next := newRunner(t, home), withSerial("a", script(h, "true"))
		mustRun(t, r, script(h, "true"))
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if _, err := r.Run(ctx, next); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		ended()
		mustRun(t, r, next)
	})
	if h == nil {
		t.Run("KillsItAtItsOwnTimeout", func(t *testing.T) {
			home := t.TempDir()
			fifo, opened, ended := held(t)
			killWhileRunning(t, failingJob{home, withSerial("a", script(h, `sleep 600 >"$1"`, fifo)), time.Second}, opened)
			mustRun(t, newRunner(t, home), withSerial("a", script(h, "true")))
			ended()
		})
		return
	}
	t.Run("WithoutOneACommandOnAHostDiesWithTheController", func(t *testing.T) {
		fifo, opened, ended := held(t)
		killWhileRunning(t, failingJob{t.TempDir(), script(h, `sleep 600 >"$1"`, fifo), time.Hour}, opened)
		ended()
	})
}
