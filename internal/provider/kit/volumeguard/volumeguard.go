// Package volumeguard has the two refusals that every provider with volumes makes: to delete a volume
// that is in use, and to start an instance without one of its volumes.
package volumeguard

import (
	"fmt"

	"example.com/ebb/internal/core/model"
)

// CheckManifest refuses if the instance with this manifest has the volume. An empty manifest has none.
func CheckManifest(v *model.Volume, manifest string) error {
	if manifest == "" {
		return nil
	}
	m, err := model.ParseManifest(manifest)
	if err != nil {
		return fmt.Errorf("cannot tell whether volume %s is in use: %w", v.ID, err)
	}
	for _, attached := range m.Volumes {
		if attached.ID == v.ID {
			return model.Refusef("volume %s is in use by the instance %s; if ebb has no record of that, take it over: ebb adopt %s", v.ID, m.Name, v.Group)
		}
	}
	return nil
}

// InUse refuses to delete a volume that something other than an instance uses, such as "process 12".
func InUse(v *model.Volume, user string) error {
	return model.Refusef("volume %s is in use by %s; stop that first", v.ID, user)
}

// Missing says that a volume is not where the record has it. place names that, as in "the claim X".
func Missing(s *model.Subject, name, place string) error {
	return fmt.Errorf("volume %s of %s is missing: %s does not exist, and ebb puts no empty one in its place. "+
		"Put it back, or give up its data: ebb replace %s", name, s.Name, place, s.Path())
}
