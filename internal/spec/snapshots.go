package spec

import (
	"time"

	"example.com/ebb/internal/adapter/snapshot"
	"example.com/ebb/internal/core/model"
)

// checkSnapshots comes after the flavor has described the group.
func (g *group) checkSnapshots() {
	s := g.spec
	hooks := []model.Op{model.OpSnapshot, model.OpVerifySnapshot, model.OpRestore}
	for _, op := range hooks {
		if !s.HasHook(op) && (s.HasHook(hooks[0]) || s.HasHook(hooks[1]) || s.HasHook(hooks[2])) {
			g.refuse("hooks", "the hooks snapshot, verifySnapshot and restore go together", "add `"+string(op)+"`")
			return
		}
	}
	if s.HasHook(model.OpSnapshot) && s.Cluster != "" {
		g.refuse("hooks.snapshot", "a snapshot is of a whole cluster", "move the hooks to "+s.Cluster)
	}
	policy := s.Snapshots
	if policy == nil {
		return
	}
	if g.described && !s.Does(model.OpSnapshot) {
		g.refuse("snapshots", "ebb does not know how to take a snapshot of "+g.name, "give it the hooks snapshot, verifySnapshot and restore")
	}
	if key, problem := snapshot.Check(policy.Location); problem != "" && !g.followsFromUnread("snapshots."+key) {
		g.refuse("snapshots."+key, "snapshots."+key+": "+problem, "write it as `snapshots: {to: snapshots, every: 6h, keep: 14}`")
	}
	if written := g.node.get("snapshots"); written.get("every") != nil && (policy.Every < model.Duration(time.Second) || policy.Every == model.Forever) && !g.followsFromUnread("snapshots.every") {
		g.refuse("snapshots.every", "snapshots.every must be 1s or longer, and have an end", "write a duration such as 6h, or remove it for no schedule")
	} else if written.get("keep") != nil && policy.Keep < 1 && !g.followsFromUnread("snapshots.keep") {
		g.refuse("snapshots.keep", "snapshots.keep must be 1 or more", "remove it to keep all")
	}
	if _, err := snapshot.Recipients(policy.EncryptTo); err != nil {
		g.refuse("snapshots.encryptTo", "snapshots.encryptTo: "+err.Error(), "list public keys, and keep the private ones elsewhere")
	}
}
