package tofu

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/command/proc"
)

// storeTimeout bounds the storing of a run's outcome, which goes on after the call's time is up.
const storeTimeout = 30 * time.Second

// mutate makes a run that changes the state, and stores what came of it. The record names the run
// first, so that whoever opens the state next knows to look for its outcome.
func (d *deployment) mutate(ctx context.Context, creates bool, args ...string) error {
	release, err := d.p.takeSlot(ctx)
	if err != nil {
		return err
	}
	defer release()
	run := rand.Text() + thisBoot()
	if err := errors.Join(d.write(logFile, nil), d.write(runFile, []byte(run))); err != nil {
		return err
	}
	d.Run, d.Creates = run, creates
	if err := d.save(ctx); err != nil {
		return err
	}
	_, failure := d.run(ctx, logFile, args...)
	release()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := d.settle(ctx, true); err != nil {
		return errors.Join(failure, fmt.Errorf("cannot store the state of %s, which is still in %s: %w", d.Name, d.dir, err))
	}
	return failure
}

func thisBoot() string {
	self, _ := proc.Identify(os.Getpid())
	return "/" + self.Boot
}

// recover stores the outcome of a run that its controller did not see to the end.
func (d *deployment) recover(ctx context.Context) error {
	if run, _ := os.ReadFile(d.path(runFile)); string(run) == d.Run {
		// A machine that lost power may have lost the end of the log.
		return d.settle(ctx, strings.HasSuffix(d.Run, thisBoot()))
	}
	// It ran on another controller. Only a backend of the user's can know more than the store.
	in, err := d.storedInput(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(d.setUp(ctx, in, nil), d.write(logFile, nil)); err != nil {
		return err
	}
	return d.settle(ctx, false)
}

// settle stores the state that a run left, and notes what the run may have made that is not in it.
func (d *deployment) settle(ctx context.Context, logIsWhole bool) error {
	now, err := d.storeState(ctx)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(d.path(logFile))
	if err != nil {
		return err
	}
	log := parseLog(text)
	if d.Doubts == nil {
		d.Doubts = doubts{}
	}
	maps.DeleteFunc(d.Doubts, func(address, _ string) bool {
		return slices.Contains(now.resources, address) && !slices.Contains(d.Resources, address)
	})
	maps.Copy(d.Doubts, log.unaccounted(d.Resources, now.resources))
	if d.Creates && !logIsWhole && !log.concluded {
		d.Doubts[anything] = ""
	}
	d.Run, d.Creates, d.Resources = "", false, now.resources
	if len(now.resources) > 0 || len(now.outputs) > 0 {
		d.Outputs = now.outputs
	}
	return d.save(ctx)
}

func (d *deployment) storeState(ctx context.Context) (state, error) {
	in, err := d.storedInput(ctx)
	if err != nil {
		return state{}, err
	}
	if len(in.Backend) == 0 {
		data, err := os.ReadFile(d.path(stateFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return state{}, err
		}
		now, err := parseState(data)
		if err != nil || len(data) == 0 {
			// Tofu was killed before or while it wrote the file, and the stored state stands.
			return state{resources: d.Resources, outputs: d.Outputs}, nil
		}
		if err := d.p.putPacked(ctx, stateKey(d.key), data); err != nil || !now.encrypted {
			return now, err
		}
	}
	data, err := d.run(ctx, readFile, "state", "pull")
	if err != nil {
		return state{}, err
	}
	return parseState(data)
}

// doubts maps the address of each resource that may exist outside the state to its ID, if known.
type doubts map[string]string

// anything is the address of a doubt about a run whose log is not to be had.
const anything = "*"

func (ds doubts) cover(address string) bool {
	_, one := ds[address]
	_, all := ds[anything]
	return one || all
}

func (ds doubts) withIDs() map[string]string {
	known := map[string]string{}
	for address, id := range ds {
		if id != "" {
			known[address] = id
		}
	}
	return known
}

func (ds doubts) String() string {
	var names []string
	for _, address := range slices.Sorted(maps.Keys(ds)) {
		switch {
		case address == anything:
			names = append(names, "any resource of the module")
		case ds[address] != "":
			names = append(names, fmt.Sprintf("%s (ID %s)", address, ds[address]))
		default:
			names = append(names, address)
		}
	}
	return strings.Join(names, ", ")
}

// explain names the possible leak in front of an error.
func (ds doubts) explain(err error) error {
	if len(ds) == 0 {
		return err
	}
	return fmt.Errorf("an apply was cut short and may have leaked %s; name it under import, or delete it and remove the instance: %w", ds, err)
}
