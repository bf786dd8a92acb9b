package home

import (
	"encoding/json"
	"os"
)

const (
	// ForwardFile is in a home whose state has gone to a group of controllers.
	ForwardFile = "forward.json"
	// HandoverFile holds the state of controllers that are being destroyed, until this home's takes it in.
	HandoverFile = "handover.gz"
)

// Forward says where they are.
type Forward struct {
	Addresses []string `json:"addresses"`
	// Authority is theirs, with its key, in PEM.
	Authority string `json:"authority"`
}

// ReadForward returns where the home's state has gone, or nil if it is here or has come back. A file that cannot be
// read still says that it has gone.
func ReadForward(d Dir) *Forward {
	if !d.Has(ForwardFile) || d.Has(HandoverFile) {
		return nil
	}
	data, err := os.ReadFile(d.Path(ForwardFile))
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
