package bench

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/testkit/ebbtest"
)

// BenchmarkScale takes 10,000 and 100,000 records through their life, as one group and as many.
func BenchmarkScale(b *testing.B) {
	for _, shape := range []struct{ groups, size int }{{1, 10_000}, {1, 100_000}, {100, 100}, {1000, 100}} {
		b.Run(fmt.Sprintf("%dx%d", shape.groups, shape.size), func(b *testing.B) {
			s := measure(b)
			for b.Loop() {
				u := running(b)
				u.Write("ebb.yaml", records("big", shape.groups, shape.size, "10%"))
				u.Write("small.yaml", records("small", 1, 3, "1"))
				u.Run("apply", "-f", "small.yaml")
				lifeAtScale(s, u)
				u.Run("shutdown")
			}
			s.ratio("small-scale-times-empty", "small-scale-s", "empty-scale-s")
			s.ratio("small-status-times-empty", "small-status-s", "empty-status-s")
		})
	}
}

func lifeAtScale(s *samples, u *ebbtest.User) {
	small := func(name string) {
		for i := range 21 {
			s.run(name+"-scale", u, "scale", "small/g0", strconv.Itoa(4+i%2), "--yes")
			s.run(name+"-status", u, "status", "small/g0")
		}
	}
	small("empty")
	s.run("create", u, "apply")
	time.Sleep(3 * time.Second) // for the store's upkeep
	small("small")
	s.run("status-of-all", u, "status")

	pid, events, before := u.ControllerPID(), ebbtest.JSON[api.Events](u, "events").Last, newestWrite(u)
	began, used := time.Now(), cpuTime(pid)
	time.Sleep(15 * time.Second)
	s.add("rest-%cpu", 100*(cpuTime(pid)-used).Seconds()/time.Since(began).Seconds())
	if !newestWrite(u).Equal(before) || ebbtest.JSON[api.Events](u, "events").Last != events {
		s.b.Error("the store was written at rest")
	}

	rolled, slowest := make(chan struct{}), time.Duration(0)
	go func() {
		defer close(rolled)
		s.run("roll", u, "apply", "--var", "v=2", "--yes")
	}()
	for i, rolling := 0, true; rolling; i++ {
		select {
		case <-rolled:
			rolling = false
		case <-time.After(200 * time.Millisecond):
			began := time.Now()
			u.Run("scale", "small/g0", strconv.Itoa(5+i%2), "--yes")
			slowest = max(slowest, time.Since(began))
		}
	}
	s.add("slowest-small-scale-in-roll-s", slowest.Seconds())
	peak := megabytes(pid, "VmHWM")

	u.KillController()
	s.run("act-after-kill", u, "scale", "small/g0", "7")
	s.run("destroy", u, "destroy", "big", "--yes")
	s.add("peak-MB", max(peak, megabytes(u.ControllerPID(), "VmHWM")))
}

// newestWrite returns when the store's log was last written.
func newestWrite(u *ebbtest.User) (newest time.Time) {
	eachStoreFile(u, func(path string, info fs.FileInfo) {
		if strings.HasSuffix(path, ".wal") && info.ModTime().After(newest) {
			newest = info.ModTime()
		}
	})
	return newest
}

func eachStoreFile(u *ebbtest.User, visit func(string, fs.FileInfo)) {
	_ = filepath.Walk(home.Dir(u.Home).Store(), func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() { // one may be purged meanwhile
			visit(path, info)
		}
		return nil
	})
}

// BenchmarkTenRollouts compares the store and the memory after the last three of ten rollouts with
// those after the second to the fourth.
func BenchmarkTenRollouts(b *testing.B) {
	s := measure(b)
	for b.Loop() {
		u := running(b)
		u.Write("ebb.yaml", records("big", 1000, 100, "10%"))
		u.Run("apply")
		var disk, memory []float64
		for version := range 10 {
			u.Run("apply", "--var", fmt.Sprint("v=", version+2), "--yes")
			var size int64
			eachStoreFile(u, func(path string, info fs.FileInfo) {
				if filepath.Base(path) == "db" {
					size = info.Size()
				}
			})
			disk, memory = append(disk, float64(size>>20)), append(memory, megabytes(u.ControllerPID(), "VmRSS"))
		}
		b.Logf("store %.0f MB, memory %.0f MB", disk, memory)
		s.add("early-store-MB", slices.Max(disk[1:4]))
		s.add("late-store-MB", slices.Max(disk[7:]))
		s.add("early-memory-MB", slices.Max(memory[1:4]))
		s.add("late-memory-MB", slices.Max(memory[7:]))
		u.Run("shutdown")
	}
}
