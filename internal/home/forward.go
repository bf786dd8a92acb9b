package home

import (
	"encoding/json"
	"os"
)

// ForwardFile is in a home whose state has gone to a group of controllers.
const ForwardFile = "forward.json"

// Forward says where they are.
type Forward struct {
	Addresses []string `json:"addresses"`
	// Authority is theirs, with its key, in PEM.
	Authority string `json:"authority"`
	// Leaving says that they are being destroyed, and the state is on its way back to this home.
	Leaving bool `json:"leaving,omitempty"`
}

// ReadForward returns where the home's state has gone, or nil if it is here. A file that cannot be
// read still says that it has gone.
func ReadForward(d Dir) *Forward {
	data, err := os.ReadFile(d.Path(ForwardFile))
	if _, statErr := os.Lstat(d.Path(ForwardFile)); statErr != nil {
		return nil
	}
	forward := &Forward{}
	if err != nil || json.Unmarshal(data, forward) != nil {
		return &Forward{}
	}
	return forward
}

// WriteForward notes where the home's state has gone.
func WriteForward(d Dir, f *Forward) error {
	data, _ := json.MarshalIndent(f, "", "  ") // strings only
	return d.Write(ForwardFile, append(data, '\n'))
}
