package scripted

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"strconv"
	"sync"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// watchScript reads PIDs, and prints each once its process has ended. It needs GNU's tail, which asks the
// kernel five times a second. With another it prints nothing, and a crash shows at the next poll.
const watchScript = `cd /
while read -r pid; do
	({ tail --pid="$pid" -s 0.2 -f /dev/null && echo "$pid"; } </dev/null 2>/dev/null &)
done
kill -s KILL 0`

const connectTimeout = 30 * time.Second

// exits reports the end of a unit as it happens. It has one session on each machine with a unit that runs.
type exits struct {
	env adapter.Env

	mu       sync.Mutex
	closed   bool
	machines map[model.Host]*machineWatch
	running  sync.WaitGroup
}

type machineWatch struct {
	units map[int]watched
	// unsent holds the PIDs that the session has yet to be told, and more says that there are some.
	unsent []int
	more   chan struct{}
	end    func()
}

type watched struct {
	group    model.GroupKey
	id, unit string
	// stopped says that its end is ebb's own doing.
	stopped bool
}

// watch takes in a listing of an instance's units.
func (e *exits) watch(s *model.Subject, units []model.UnitState) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, u := range units {
		if u.State != model.Running || u.PID <= 0 || e.closed {
			continue
		}
		w := e.on(s.On)
		if known, ok := w.units[u.PID]; ok && known.id == s.ID {
			continue
		}
		maps.DeleteFunc(w.units, func(_ int, old watched) bool { return old.id == s.ID && old.unit == u.Name })
		w.units[u.PID], w.unsent = watched{group: s.Group, id: s.ID, unit: u.Name}, append(w.unsent, u.PID)
		select {
		case w.more <- struct{}{}:
		default:
		}
	}
}

func keyOf(h *model.Host) (key model.Host) {
	if h != nil {
		key = *h
	}
	return key
}

// on returns the watch of a machine, which it begins if need be. The caller holds the lock.
func (e *exits) on(h *model.Host) *machineWatch {
	key := keyOf(h)
	if w := e.machines[key]; w != nil {
		return w
	}
	life, end := context.WithCancel(context.Background())
	w := &machineWatch{units: map[int]watched{}, more: make(chan struct{}, 1), end: end}
	if e.machines == nil {
		e.machines = map[model.Host]*machineWatch{}
	}
	e.machines[key] = w
	e.running.Add(1)
	panics.Go(func() {
		defer e.running.Done()
		defer end()
		e.follow(life, h, w)
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.machines[key] == w { // the next listing begins another
			delete(e.machines, key)
		}
	})
	return w
}

// follow returns when the session or its life has ended.
func (e *exits) follow(life context.Context, h *model.Host, w *machineWatch) {
	connecting, cancel := context.WithTimeout(life, connectTimeout)
	defer cancel()
	conn, err := e.env.Runner.Pipe(connecting, command.Request{Exec: model.Exec{Args: []string{"sh", "-c", watchScript, "ebb-watch"}}, Host: h})
	if err != nil {
		return // the listings say what is wrong with the machine
	}
	defer conn.Close()
	panics.Go(func() {
		defer conn.Close()
		for e.send(life, conn, w) {
		}
	})
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if pid, err := strconv.Atoi(lines.Text()); err == nil && !e.ended(w, pid) {
			return
		}
	}
}

// ended reports the end of a process unless that was expected, and returns whether any is left to watch.
func (e *exits) ended(w *machineWatch, pid int) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if u, ok := w.units[pid]; ok && !u.stopped {
		delete(w.units, pid)
		e.env.Notify(u.group, u.id)
	}
	if len(w.units) == 0 {
		maps.DeleteFunc(e.machines, func(_ model.Host, other *machineWatch) bool { return other == w })
	}
	return len(w.units) > 0
}

// send waits for new PIDs and sends them, and reports whether the session goes on.
func (e *exits) send(life context.Context, to io.Writer, w *machineWatch) bool {
	select {
	case <-life.Done():
		return false
	case <-w.more:
	}
	e.mu.Lock()
	pids := w.unsent
	w.unsent = nil
	e.mu.Unlock()
	for _, pid := range pids {
		if _, err := fmt.Fprintln(to, pid); err != nil {
			return false
		}
	}
	return true
}

// expect keeps the end of an instance's units from being reported.
func (e *exits) expect(s *model.Subject) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if w := e.machines[keyOf(s.On)]; w != nil {
		for pid, u := range w.units {
			u.stopped = u.stopped || u.id == s.ID
			w.units[pid] = u
		}
	}
}

// forget drops the units that match, and ends each session that has none left.
func (e *exits) forget(matches func(watched) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, w := range e.machines {
		if maps.DeleteFunc(w.units, func(_ int, u watched) bool { return matches(u) }); len(w.units) == 0 {
			w.end()
			delete(e.machines, key)
		}
	}
}

func (e *exits) close() {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.forget(func(watched) bool { return true })
	e.running.Wait()
}
