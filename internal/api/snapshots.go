package api

import (
	"time"

	"example.com/ebb/internal/core/model"
)

// Snapshots lists manifests, each group's oldest first.
type Snapshots struct {
	Snapshots []*model.Snapshot `json:"snapshots"`
	// Unreadable says which manifests or locations could not be read.
	Unreadable []string `json:"unreadable,omitempty"`
}

// SnapshotState is how a group's snapshots stand.
type SnapshotState struct {
	To           string `json:"to"`
	EverySeconds int64  `json:"everySeconds,omitempty"`
	// Last is the ID of the newest that it has taken and verified, and LastAt when that began.
	Last   string    `json:"last,omitempty"`
	LastAt time.Time `json:"lastAt,omitzero" required:"false"`
	Taking bool      `json:"taking,omitempty"`
	// Failure says why the last one failed, if it did.
	Failure string `json:"failure,omitempty"`
}

// Verification asks for a stored snapshot to be verified again.
type Verification struct {
	ID string `json:"id" minLength:"1"`
	// Identity is the path of its key on the controller's machine, if it is encrypted.
	Identity string `json:"identity,omitempty"`
}
