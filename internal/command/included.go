package command

import (
	"fmt"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/bundle"
)

// maxIncluded bounds what is sent along with every run of a command, packed.
const maxIncluded = 1 << 20

// MoveTo sends a request that was to run in the spec's folder to a host. If it names included files,
// it runs there in a temporary folder that has them, and otherwise in the login's.
func (req *Request) MoveTo(h *model.Host, included []string) error {
	return req.MoveWith(h, bundle.Named(req.Dir, included, req.Args))
}

// MoveWith is MoveTo with these paths of its folder.
func (req *Request) MoveWith(h *model.Host, needed []string) (err error) {
	if len(needed) > 0 {
		if req.Included, err = bundle.Pack(req.Dir, needed); err == nil && len(req.Included) > maxIncluded {
			err = fmt.Errorf("the included files that it names are over %d MiB, too much to send to %s at each run; install them there", maxIncluded>>20, h.Name)
		}
	}
	req.Host, req.Dir = h, ""
	return err
}

// unpack returns commands that enter a fresh folder with the request's parcel, and name it $ebb_folder.
func unpack(req Request) string {
	if len(req.Included) == 0 {
		return "ebb_folder=\n"
	}
	// A temporary folder may forbid running programs, so the home comes first.
	return `ebb_folder=$(mktemp -d "$HOME/.ebb.XXXXXX" 2>/dev/null || mktemp -d) && cd "$ebb_folder" &&
` + shell.Print(string(req.Included)) + " | tar -xzmf - || ebb_broken=1\n"
}
