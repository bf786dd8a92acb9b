// Package bench measures whole commands of the real binary against a running controller, beside
// its peers where they are installed. `make bench` runs it.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/testkit/ebbtest"
)

func TestMain(m *testing.M) { ebbtest.Main(m) }

// samples gathers measurements by unit, and reports the median of each.
type samples struct {
	b      *testing.B
	values map[string][]float64
}

func measure(b *testing.B) *samples { return &samples{b, map[string][]float64{}} }

func (s *samples) add(unit string, value float64) {
	s.values[unit] = append(s.values[unit], value)
	s.b.ReportMetric(0, "ns/op")
	s.b.ReportMetric(s.median(unit), unit)
}

func (s *samples) median(unit string) float64 {
	sorted := slices.Sorted(slices.Values(s.values[unit]))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// time measures work in seconds.
func (s *samples) time(name string, work func()) {
	began := time.Now()
	work()
	s.add(name+"-s", time.Since(began).Seconds())
}

// run measures a command of ebb's.
func (s *samples) run(name string, u *ebbtest.User, args ...string) {
	s.time(name, func() { u.Run(args...) })
}

// ratio reports one median over another, if both were measured.
func (s *samples) ratio(unit, over, under string) {
	if len(s.values[over]) > 0 && len(s.values[under]) > 0 {
		s.b.ReportMetric(s.median(over)/s.median(under), unit)
	}
}

// running returns a user whose controller runs.
func running(b *testing.B) *ebbtest.User {
	u := ebbtest.New(b)
	u.Run("status")
	return u
}

// until spins on a condition, finely enough not to add to what is measured.
func until(b *testing.B, what string, pace time.Duration, holds func() bool) {
	b.Helper()
	for limit := time.Now().Add(ebbtest.Timeout); !holds(); time.Sleep(pace) {
		if time.Now().After(limit) {
			b.Fatal("waited in vain for", what)
		}
	}
}

// megabytes returns a line of a process's status, such as VmRSS or VmHWM.
func megabytes(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	var kilobytes float64
	_, _ = fmt.Sscan(rest, &kilobytes) // a process that has ended has none
	return kilobytes / 1024
}

// cpuTime returns how long a process's threads have run.
func cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread)
		nanoseconds, _, _ := strings.Cut(string(stat), " ")
		n, _ := strconv.ParseInt(nanoseconds, 10, 64)
		total += time.Duration(n)
	}
	return total
}

// peer returns the path of another program, or nothing if it is not installed.
func peer(b *testing.B, name string) string {
	if found, _ := filepath.Glob("../.tools/*/bin/" + name); len(found) > 0 {
		path, _ := filepath.Abs(found[0])
		return path
	}
	path, err := exec.LookPath(name)
	if err != nil {
		b.Logf("%s is not installed, so there is no ratio", name)
	}
	return path
}

// daemon starts a program in the user's folder, where it is killed with all else at the end.
func daemon(u *ebbtest.User, args ...string) (pid int) {
	log, err := os.Create(filepath.Join(u.Root, filepath.Base(args[0])+".log"))
	if err != nil {
		u.T.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = u.Dir, log, log
	if err := cmd.Start(); err != nil {
		u.T.Fatal(err)
	}
	go func() { _ = cmd.Wait() }() // it ends by being killed
	return cmd.Process.Pid
}

func kill(b *testing.B, pid int) {
	if pid <= 0 {
		b.Fatal("there is no process to kill")
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkColdStart(b *testing.B) {
	s := measure(b)
	for b.Loop() {
		u := ebbtest.New(b)
		s.run("first-command", u, "status")
		u.Run("shutdown")
	}
}
