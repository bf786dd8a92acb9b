package engine

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Waits returns a group's waits as people are shown them, with remedies that would be accepted.
func (e *Engine) Waits(g *plan.Group) []model.Wait {
	waits, refusals := slices.Clone(g.Status.Waits), map[string]string{}
	for i := range waits {
		waits[i].Remedies = e.accepted(waits[i].Remedies, refusals)
	}
	return waits
}

// accepted turns each command that would be refused now into advice that says why. refusals keeps
// the answers so far.
func (e *Engine) accepted(remedies model.Remedies, refusals map[string]string) model.Remedies {
	remedies = slices.Clone(remedies)
	for i, r := range remedies {
		if len(r.Command) == 3 && Kind(r.Command[1]) == Rollback {
			if g := e.groups[model.GroupKey(r.Command[2])]; pastReturn(g) {
				remedies[i] = model.Advice("There is no way back to " + g.Group.Agreed.Upgrade.From + " any more.")
				continue
			}
		}
		command := strings.Join(r.Command, " ")
		if _, known := refusals[command]; !known {
			refusals[command] = e.refusalOf(r.Command)
		}
		if why := refusals[command]; why != "" {
			remedies[i] = model.Advice(r.Label + ", once this is fixed: " + why + ".")
		}
	}
	return remedies
}

// refusalOf returns the first line of a command's refusal. Only one that names a target can have any.
func (e *Engine) refusalOf(command []string) string {
	if len(command) == 0 {
		return ""
	}
	req, _, err := ParseCommand(command[1:])
	if err == nil && slices.Contains([]Kind{Scale, Remove, Replace, Restart, Stop, Start, Rotate, Maintain, Resume, Rollback, Destroy, Release}, req.Kind) {
		_, err = e.prepare(req)
	}
	var refusal *Error
	if !errors.As(err, &refusal) {
		return ""
	}
	why, _, _ := strings.Cut(refusal.Message, "\n")
	return why
}

// Flags returns the request's switches by their names in the CLI.
func (req *Request) Flags() map[string]*bool {
	return map[string]*bool{
		"--force": &req.Force, "--destroy-data": &req.DestroyData, "--prune": &req.Prune, "--resume": &req.Resume,
		"--all-at-once": &req.AllAtOnce, "--accept-data-loss": &req.AcceptDataLoss, "--done": &req.Done,
		"--in-window": &req.InWindow, "--now": &req.Now,
	}
}

// ParseCommand reads the arguments of ebb as the CLI would. It returns the words after the first that
// are not flags, and leaves it to the caller what they mean to apply, run and the commands on volumes.
func ParseCommand(args []string) (req Request, words []string, err error) {
	req.Kind = Kind(args[0])
	flags := req.Flags()
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case flags[arg] != nil:
			*flags[arg] = true
		case arg == "--member":
			i++
			req.Member = args[i]
		case arg == "--from":
			i++
			req.Volume = args[i]
		case arg == "--to":
			i++
			req.To = args[i]
		case arg == "--overlap":
			i++
			req.Overlap = new(model.Duration)
			err = req.Overlap.UnmarshalText([]byte(args[i]))
		case arg == "--":
			req.Command, i = args[i+1:], len(args)
		default:
			words = append(words, arg)
		}
	}
	if len(words) > 0 {
		req.Target = words[0]
	}
	switch req.Kind {
	case Scale:
		req.Size, err = strconv.Atoi(words[1])
	case Rotate:
		req.What = model.Rotated(words[1])
	case Replace:
		req.More = words[1:]
	default:
	}
	return req, words, err
}
