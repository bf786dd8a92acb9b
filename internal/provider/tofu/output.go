package tofu

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// runLog is what a run printed with -json.
type runLog struct {
	planned []step
	drifted []step
	// begun lists the resources whose creation began, and made has the IDs of those that finished.
	begun []string
	made  map[string]string
	// concluded says that the run ended by itself, and so wrote its state.
	concluded bool
	errors    []string
}

// step is an action on a resource.
type step struct{ address, action string }

type logLine struct {
	Type         string
	Change, Hook struct {
		Resource struct{ Addr string }
		Action   string
		ID       string `json:"id_value"`
	}
	Changes    struct{ Operation string }
	Diagnostic struct {
		Severity, Summary, Detail, Address string
		Range                              struct {
			Filename string
			Start    struct{ Line int }
		}
	}
}

// parseLog passes over lines that it cannot read: a killed run leaves half a one.
func parseLog(text []byte) runLog {
	log := runLog{made: map[string]string{}}
	for raw := range bytes.Lines(text) {
		var line logLine
		if json.Unmarshal(raw, &line) != nil {
			continue
		}
		switch creates := line.Hook.Action == "create" || line.Hook.Action == "replace"; {
		case line.Type == "planned_change":
			log.planned = append(log.planned, step{line.Change.Resource.Addr, line.Change.Action})
		case line.Type == "resource_drift":
			log.drifted = append(log.drifted, step{line.Change.Resource.Addr, line.Change.Action})
		case line.Type == "apply_start" && creates:
			log.begun = append(log.begun, line.Hook.Resource.Addr)
		case line.Type == "apply_complete" && creates:
			log.made[line.Hook.Resource.Addr] = line.Hook.ID
		case line.Type == "change_summary" && line.Changes.Operation != "plan":
			log.concluded = true
		case line.Type == "diagnostic" && line.Diagnostic.Severity == "error":
			log.concluded, log.errors = true, append(log.errors, line.complaint())
		}
	}
	return log
}

func (line logLine) complaint() string {
	d := line.Diagnostic
	text := d.Summary
	if d.Range.Filename != "" {
		text = fmt.Sprintf("%s:%d: %s", d.Range.Filename, d.Range.Start.Line, text)
	}
	if detail := strings.Join(strings.Fields(d.Detail), " "); detail != "" {
		text += ": " + shorten(detail)
	}
	return text
}

// shorten keeps both ends of a long text. A provisioner's error begins with its whole script.
func shorten(text string) string {
	const keep = 300
	if runes := []rune(text); len(runes) > 2*keep {
		return string(runes[:keep]) + " ... " + string(runes[len(runes)-keep:])
	}
	return text
}

// unaccounted returns what the run may have made and the state does not show, given the resources
// that the state had before and has now.
func (log runLog) unaccounted(before, now []string) doubts {
	found := doubts{}
	for _, address := range log.begun {
		id, made := log.made[address]
		// An address that was there before may still stand for the resource that was being replaced.
		recorded := slices.Contains(now, address) && (log.concluded || !slices.Contains(before, address))
		if !recorded && (made || !log.concluded) {
			found[address] = id
		}
	}
	return found
}

// state is what ebb reads of a state file.
type state struct {
	// resources are the addresses of the managed ones.
	resources []string
	outputs   values
	encrypted bool
}

func parseState(data []byte) (state, error) {
	var file struct {
		Encrypted string `json:"encrypted_data"`
		Outputs   map[string]struct{ Value json.RawMessage }
		Resources []struct {
			Module, Mode, Type, Name string
			Instances                []struct {
				Key json.RawMessage `json:"index_key"`
			}
		}
	}
	if len(bytes.TrimSpace(data)) > 0 {
		if err := json.Unmarshal(data, &file); err != nil {
			return state{}, fmt.Errorf("cannot read the state: %w", err)
		}
	}
	s := state{outputs: values{}, encrypted: file.Encrypted != ""}
	for name, output := range file.Outputs {
		if output.Value != nil {
			s.outputs[name] = output.Value
		}
	}
	for _, r := range file.Resources {
		for _, instance := range r.Instances {
			if r.Mode == "managed" {
				s.resources = append(s.resources, strings.TrimPrefix(r.Module+"."+r.Type+"."+r.Name, ".")+indexOf(instance.Key))
			}
		}
	}
	return s, nil
}

// indexOf writes a count's or for_each's key as an address has it.
func indexOf(key json.RawMessage) string {
	var name string
	switch {
	case key == nil:
		return ""
	case json.Unmarshal(key, &name) == nil:
		return fmt.Sprintf("[%q]", name)
	}
	return "[" + string(key) + "]"
}
