package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/forecast"
	"example.com/ebb/internal/spec"
)

// script is a story as it is written. testdata/README.md has its words.
type script struct {
	name  string
	lines []string
	files map[string][]byte
	specs map[string]*model.StackSpec
}

// story is one telling of a script.
type story struct {
	*sim
	*script
	// judged says that expectations are checked. A telling with an extra crash is judged by its end alone.
	judged bool
	// triesRemedies says that each remedy of a group at rest must be one that would be accepted.
	triesRemedies bool
	rules         []rule
	change        *model.Change
	plan          forecast.Outlook
	// since is where the trace stood at the last mark.
	since  int
	marked bool
}

func readScripts(t *testing.T) (scripts []*script) {
	paths, err := filepath.Glob("testdata/*/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sc := &script{name: path, lines: strings.Split(string(archive.Comment), "\n"), files: map[string][]byte{}, specs: map[string]*model.StackSpec{}}
		for _, f := range archive.Files {
			sc.files[f.Name] = f.Data
		}
		scripts = append(scripts, sc)
	}
	return scripts
}

func forEachScript(t *testing.T, test func(*testing.T, *script)) {
	for _, sc := range readScripts(t) {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(sc.name), "testdata/"), ".txtar"), func(t *testing.T) {
			t.Parallel()
			test(t, sc)
		})
	}
}

func TestStories(t *testing.T) {
	forEachScript(t, func(t *testing.T, sc *script) {
		st := newStory(sc, true)
		if err := st.tell(); err != nil {
			t.Fatal(st.explain(err))
		}
	})
}

// TestCrashSweep tells each story again with a crash before each commit, after each commit, and
// after each call that changes something. Each telling must end as the unbroken one does.
func TestCrashSweep(t *testing.T) {
	forEachScript(t, func(t *testing.T, sc *script) {
		// Stories begin alike, so those with a mark are swept from there on.
		marked := slices.Contains(sc.lines, "mark") && !strings.Contains(sc.name, "three-levels")
		tell := func(crashAt int, traced bool) (st *story, points int, ending string) {
			st = newStory(sc, false)
			if traced {
				st.trace = &trace{}
			}
			st.crashes = func() bool {
				if st.marked || !marked {
					points++
				}
				return points == crashAt
			}
			if err := st.tell(); err != nil {
				return st, points, err.Error()
			}
			return st, points, st.ending()
		}
		unbroken, points, want := tell(-1, false)
		if v := unbroken.check.Violation(); v != nil {
			t.Fatal(v)
		}
		for point := 1; point <= points; point++ {
			if _, _, got := tell(point, false); got != want {
				st, _, _ := tell(point, true)
				t.Fatalf("with a crash at point %d: %s", point, st.explain(fmt.Errorf("it ends with\n%s\nand not with\n%s", got, want)))
			}
		}
		t.Logf("%d crash points", points)
	})
}

func newStory(sc *script, judged bool) *story {
	st := &story{sim: newSim(1), script: sc, judged: judged, triesRemedies: judged}
	st.mishap, st.reload = st.follow, throughJSON
	if judged {
		st.trace, st.moved = &trace{}, st.measure
	}
	return st
}

func throughJSON(records model.Records) (loaded model.Records) {
	records.Events = records.Events[max(0, len(records.Events)-1):]
	data, err := json.Marshal(records)
	if err == nil {
		err = json.Unmarshal(data, &loaded)
	}
	if err != nil {
		panic(err)
	}
	return loaded
}

func (st *story) explain(err error) string {
	st.noteRecords()
	return fmt.Sprintf("%v\n%s", err, strings.Join(st.trace.tail(*lines), "\n"))
}

var (
	word      = regexp.MustCompile(`'[^']*'|\S+`)
	revisions = regexp.MustCompile(`\b[0-9a-f]{8}\b`)
)

func (st *story) tell() error {
	for i, line := range st.lines {
		if line == "" || line[0] == '#' {
			continue
		}
		words := word.FindAllString(line, -1)
		for j := range words {
			words[j] = strings.Trim(words[j], "'")
		}
		err := st.obey(words[0], words[1:])
		if st.check.Look(); st.check.Violation() != nil {
			err = st.check.Violation()
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %s: %w", st.name, i+1, line, err)
		}
	}
	if st.check.Accounted(); st.check.Violation() != nil {
		return st.check.Violation()
	}
	return nil
}

func (st *story) obey(verb string, args []string) error {
	switch verb {
	case "ebb", "unforeseen":
		return st.command(args, verb == "ebb")
	case "refused":
		return st.refusal(args)
	case "plan":
		return st.foretell(args)
	case "follow":
		return st.followRemedy(keyOf(args[0]), args[1])
	case "wait":
		return st.wait(args)
	case "expect":
		if !st.judged {
			return nil
		}
		st.run(time.Minute, st.awake)
		return st.expect(args[0], args[1:])
	case "mark":
		if st.marked = true; st.judged {
			st.since = len(st.trace.lines)
			clear(st.extremes)
			st.measure()
		}
		return nil
	default:
		return st.harm(verb, args)
	}
}

// request reads a command as the CLI would.
func (st *story) request(args []string) (req engine.Request, err error) {
	req, words, err := engine.ParseCommand(args)
	switch req.Kind {
	case engine.Apply:
		req.Target = ""
		req.Stack, err = st.readSpec(words)
	case engine.Run:
		req.Command = words[1:]
	case engine.PurgeVolume, engine.RestoreVolume:
		req.Target = st.node(words[0]).Disks[0].ID
	case engine.Remove:
		req.Member = cmp.Or(st.node(req.Member).ID, req.Member)
	default:
	}
	return req, err
}

func (st *story) readSpec(args []string) (*model.StackSpec, error) {
	key := strings.Join(args, " ")
	if st.specs[key] != nil {
		return st.specs[key], nil
	}
	opts := spec.Options{Name: "ebb.yaml", Dir: "/", Vars: map[string]string{}, Catalog: catalog(nil)}
	for _, arg := range args {
		if name, value, isVar := strings.Cut(arg, "="); isVar {
			opts.Vars[name] = value
		} else {
			opts.Name = arg
		}
	}
	stack, err := spec.Parse(st.files[opts.Name], opts)
	st.specs[key] = stack
	return stack, err
}

func (st *story) command(args []string, foreseen bool) error {
	req, err := st.request(args)
	if err == nil && st.judged && foreseen {
		_, err = st.foresee(req)
	}
	if err == nil {
		st.change, err = st.ask(req)
	}
	return err
}

// followRemedy runs the first command that a group's status suggests, which must be the given one.
func (st *story) followRemedy(key model.GroupKey, want string) error {
	if st.judged {
		remedies := st.engine.Waits(st.engine.Group(key))[0].Remedies
		i := slices.IndexFunc(remedies, func(r model.Remedy) bool { return len(r.Command) > 0 })
		if i < 0 || strings.Join(remedies[i].Command, " ") != want {
			return fmt.Errorf("the remedies are: %s", remedies)
		}
	}
	return st.command(strings.Fields(want)[1:], true)
}

func (st *story) foretell(args []string) error {
	req, err := st.request(args)
	if err == nil && st.judged {
		st.plan, err = st.foresee(req)
	}
	return err
}

// refusal reads: CODE 'TEXT' ebb COMMAND.
func (st *story) refusal(args []string) error {
	req, err := st.request(args[3:])
	if err != nil || !st.judged {
		return err
	}
	var refusal *engine.Error
	if _, err := st.foresee(req); !errors.As(err, &refusal) {
		return errors.Join(errors.New("it is not refused"), err)
	}
	if string(refusal.Code) != args[0] || !strings.Contains(refusal.Error(), args[1]) {
		return fmt.Errorf("it is refused as %s: %w", refusal.Code, refusal)
	}
	return nil
}

func (st *story) wait(args []string) error {
	switch {
	case len(args) == 0:
		if !st.rest(st.timeout()) {
			return errors.New("ebb does not come to rest")
		}
		for _, g := range st.engine.Groups() {
			if st.triesRemedies {
				st.tryRemedies(g)
			}
		}
	case args[0] == "until":
		if !st.run(st.timeout(), func() bool { return st.stands(args[1], args[2]) }) {
			return errors.New("that never happens")
		}
	default:
		d, err := model.ParseDuration(args[0])
		st.run(d.Std(), nil)
		return err
	}
	return nil
}

// stands reports whether an instance has a phase or a step, or has been drained of a part of its data.
// The name "change" stands for the last request, and its state.
func (st *story) stands(name, where string) bool {
	if name == "change" {
		return string(st.store.Changes[st.change.ID].State) == where
	}
	in := st.record(name)
	if in != nil && where == "half-drained" {
		return in.Remaining != nil
	}
	return in != nil && (string(in.Phase) == where || string(in.Step) == where)
}

// ending sums up the world, and what ebb says of it.
func (st *story) ending() string {
	st.run(2*time.Minute, nil) // a crash restarts the clocks of deadlines and repairs
	st.rest(st.timeout())
	if st.check.Accounted(); st.check.Violation() != nil {
		return st.check.Violation().Error()
	}
	var facts []string
	for _, g := range st.engine.Groups() {
		facts = append(facts, fmt.Sprintf("%s is %s at size %d", g.Group.Key, g.Status.State, g.Group.Size()))
	}
	for _, n := range st.world.Nodes {
		facts = append(facts, fmt.Sprintf("%s@%s exists=%v runs=%v", n.Name, n.Revision, n.Exists, n.Runs()))
	}
	for _, d := range st.world.Disks {
		facts = append(facts, fmt.Sprintf("%s of %s exists=%v", d.Name, d.Owner.Name, d.Exists))
	}
	slices.Sort(facts)
	return strings.Join(facts, "\n")
}
