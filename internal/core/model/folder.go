package model

import (
	"encoding/json"
	"slices"
)

// The steps that only the program of a folder has.
const (
	OpReload  Op = "reload"
	OpVersion Op = "version"
	OpInspect Op = "inspect"
	OpExport  Op = "export"
)

// FolderSteps lists the steps that the program of a folder may take.
func FolderSteps() []Op {
	return []Op{
		OpObserve, OpEnroll, OpJoin, OpCanLeave, OpHandoff, OpDrain, OpUndrain, OpLeave, OpHasLeft, OpQuiesce, OpRejoin, OpTend,
		OpCheckpoint, OpVerify, OpPrepareStart, OpCheckUpdate, OpVersion, OpRemoveStray, OpReload, OpRotate,
		OpSnapshot, OpVerifySnapshot, OpRestore, OpInspect, OpExport,
	}
}

// HasInstance reports whether one of FolderSteps concerns an instance, and not the whole group.
func (op Op) HasInstance() bool {
	return !slices.Contains([]Op{OpObserve, OpTend, OpRemoveStray, OpRotate}, op)
}

// Folder is a flavor that is a folder, as it is stored with a spec. Its ports, volumes, units and
// secrets have become the group's.
type Folder struct {
	Program
	Rules  Rules   `json:"cluster,omitzero"`
	Client *Client `json:"client,omitempty"`
	// Upgrades maps a series of versions, such as 2.14, to those that may follow it.
	Upgrades map[string][]string `json:"upgrades,omitempty"`
	// Guard is a script for a RestartGuard.
	Guard string `json:"guard,omitempty"`

	// Values holds the settings as an object, and Shape those of them that reach units.
	Values json.RawMessage `json:"values,omitempty"`
	Shape  string          `json:"shape,omitempty"`
	// Env holds the variables of the settings and of the generated secrets.
	Env map[string]Value `json:"env,omitempty"`
	// Archive is the folder, packed, and Files maps the name of each file in it to a digest.
	Archive []byte            `json:"archive"`
	Files   map[string]string `json:"files"`
}

// Program is the hook program of a folder.
type Program struct {
	// Hook is its path in the folder.
	Hook  string `json:"hook"`
	Steps []Op   `json:"steps"`
	// OnHost lists the steps that run on the machine of their instance.
	OnHost []Op `json:"onHost,omitempty"`
}

// Takes reports whether the program has a step.
func (p *Program) Takes(op Op) bool { return slices.Contains(p.Steps, op) }

// Rules say how a cluster, or one role in it, changes. The fields mean what they do in Traits.
type Rules struct {
	Founding   string `json:"founding,omitempty" enum:"one,together"`
	JoinWhen   string `json:"joinWhen,omitempty" enum:"started,up"`
	JoinAtOnce int    `json:"joinAtOnce,omitempty"`
	LeaveBy    string `json:"leaveBy,omitempty" enum:"call,stopping"`
	Quorum     bool   `json:"quorum,omitempty"`
	OneAtATime bool   `json:"oneAtATime,omitempty"`
	DeadFirst  bool   `json:"deadFirst,omitempty"`
	MinSize    int    `json:"minSize,omitempty"`
	SizeStep   int    `json:"sizeStep,omitempty"`
	OddSize    bool   `json:"oddSize,omitempty"`
	// SettleFor and StartDeadline are defaults for the group's keys.
	SettleFor     Duration `json:"settleFor,omitempty"`
	StartDeadline Duration `json:"startDeadline,omitempty"`
}

// Client says how clients reach the cluster of a folder.
type Client struct {
	Port   string `json:"port"`
	Scheme string `json:"scheme,omitempty"`
	// User is the administrator. Without one, the flavor has no `auth`.
	User string `json:"user,omitempty"`
	// TLS, if set, gives the flavor `tls`.
	TLS *ClientTLS `json:"tls,omitempty"`
	// Env holds templates for the variables of the program's own client.
	Env map[string]string `json:"env,omitempty"`
}

// ClientTLS says how a program uses certificates.
type ClientTLS struct {
	Scheme string `json:"scheme,omitempty"`
	// Handshake says that the client port begins with TLS, so that ebb can check it by itself.
	Handshake bool `json:"handshake,omitempty"`
	// ClientCertificates says that it takes only clients with a certificate of its authority.
	ClientCertificates   bool `json:"clientCertificates,omitempty"`
	RestartsForAuthority bool `json:"restartsForAuthority,omitempty"`
}

// FolderTest is what `ebb flavor test` needs of a folder's author.
type FolderTest struct {
	Size int `json:"size"`
	// Grow is by how many members, if not by 2.
	Grow   int      `json:"grow"`
	Write  []string `json:"write"`
	Verify []string `json:"verify"`
}
