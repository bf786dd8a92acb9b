package kubernetes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/volumeguard"
)

const defaultSize = "1Gi"

type claim struct {
	object
	Spec struct {
		StorageClassName string
		VolumeName       string
	}
	Status struct{ Phase string }
}

// mountedAt prefers the recorded path, which is the one that units are told. A new path in the spec
// is not a new revision, and applies to new instances.
func mountedAt(s *model.Subject, volume string) string {
	return cmp.Or(s.Volumes[volume].Path, mountPoint(s.Spec, volume))
}

// claim makes the claim of a new volume, and hands that of a retained one to its new instance.
func (p *provider) claim(ctx context.Context, c *cluster, s *model.Subject, name string) error {
	v := s.Volumes[name]
	labels := map[string]string{labelStack: s.Group.Stack(), labelGroup: s.Group.Name(), labelName: nameLabel(s.Name), labelVolume: v.ID}
	if v.Path != "" {
		kept, err := c.claimOf(ctx, s, name)
		if err != nil {
			return err
		}
		return c.patch(ctx, claims, &kept.object, fields{"labels": labels}, fields{})
	}
	// Kubernetes writes a thousand as k.
	size := cmp.Or(s.Spec.Volumes[name].Size, defaultSize)
	if digits, ok := strings.CutSuffix(size, "K"); ok {
		size = digits + "k"
	}
	spec := fields{"accessModes": []string{"ReadWriteOnce"}, "resources": fields{"requests": fields{"storage": size}}}
	if p.StorageClass != "" {
		spec["storageClassName"] = p.StorageClass
	}
	return c.create(ctx, claims, metav1.ObjectMeta{Name: claimName(v.ID), Labels: labels}, fields{"spec": spec})
}

// claimOf returns a claim that must exist.
func (c *cluster) claimOf(ctx context.Context, s *model.Subject, name string) (*claim, error) {
	id := s.Volumes[name].ID
	found, err := get[claim](ctx, c, claims, claimName(id))
	switch {
	case err != nil:
		return nil, err
	case found == nil || found.going():
		return nil, volumeguard.Missing(s, name, "the claim "+claimName(id))
	}
	return found, found.own(claims, labelVolume, id)
}

// awaitBinding holds a create back until the claim's reclaim policy is known, unless only a Pod can
// make the claim bind.
func (p *provider) awaitBinding(ctx context.Context, c *cluster, s *model.Subject, name string) error {
	found, err := c.claimOf(ctx, s, name)
	switch {
	case err != nil:
		return err
	case found.Spec.VolumeName != "":
		return p.checkPolicy(ctx, c, s.Group, found)
	case found.Spec.StorageClassName == "":
		return model.Pendingf("claim %s is not bound, and the cluster has no default StorageClass: add a PersistentVolume, or set storageClass", found.Metadata.Name)
	}
	class, err := get[struct{ VolumeBindingMode string }](ctx, c, classes, found.Spec.StorageClassName)
	switch {
	case apierrors.IsForbidden(err), class != nil && class.VolumeBindingMode == "WaitForFirstConsumer":
		return nil
	case err != nil:
		return err
	case class == nil:
		return model.Pendingf("claim %s is not bound, and there is no StorageClass %s", found.Metadata.Name, found.Spec.StorageClassName)
	}
	return model.Pendingf("claim %s of StorageClass %s is not bound", found.Metadata.Name, found.Spec.StorageClassName)
}

// checkPolicy refuses a volume that would be wiped and handed to another claim, and warns of one
// that outlasts its claim.
func (p *provider) checkPolicy(ctx context.Context, c *cluster, group model.GroupKey, bound *claim) error {
	name := bound.Spec.VolumeName
	volume, err := get[struct {
		Spec struct{ PersistentVolumeReclaimPolicy string }
	}](ctx, c, volumes, name)
	switch {
	case apierrors.IsForbidden(err):
		p.warn(group, "ebb may not read PersistentVolumes, so it cannot check their reclaim policy")
	case err != nil || volume == nil:
		return err
	case volume.Spec.PersistentVolumeReclaimPolicy == "Retain":
		p.warn(group, "PersistentVolume "+name+" has the reclaim policy Retain: it keeps its data after ebb deletes claim "+bound.Metadata.Name+", until you delete it")
	case volume.Spec.PersistentVolumeReclaimPolicy == "Recycle":
		return &recycleError{volume: name}
	}
	return nil
}

type recycleError struct{ volume string }

func (e *recycleError) Error() string {
	return "PersistentVolume " + e.volume + " has the reclaim policy Recycle, which would hand it to another claim: change the policy to Delete or Retain"
}

func (p *provider) warn(group model.GroupKey, message string) {
	if p.env.Warn != nil {
		p.env.Warn(group, message)
	}
}

func (p *provider) DeleteVolume(ctx context.Context, v *model.Volume) error {
	c, err := p.connect(ctx, v.Group, v.Dir)
	if err != nil {
		return err
	}
	found, err := get[claim](ctx, c, claims, claimName(v.ID))
	if err != nil {
		return err
	}
	if found != nil && !found.going() {
		if err := p.checkDeletable(ctx, c, v, found); err != nil {
			return err
		}
		if err := c.remove(ctx, claims, &found.object, nil); err != nil {
			return err
		}
	}
	err = briefly(ctx, func() error {
		left, err := get[claim](ctx, c, claims, claimName(v.ID))
		if left != nil && err == nil {
			return model.Pendingf("claim %s is being deleted, and has the finalizers %v", left.Metadata.Name, left.Metadata.Finalizers)
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.unpinIfEmpty(ctx, c, v.Group)
}

// CanDeleteVolume makes the checks of DeleteVolume.
func (p *provider) CanDeleteVolume(ctx context.Context, v *model.Volume) error {
	c, err := p.connect(ctx, v.Group, v.Dir)
	if err != nil {
		return err
	}
	found, err := get[claim](ctx, c, claims, claimName(v.ID))
	if found == nil || err != nil {
		return err
	}
	return p.checkDeletable(ctx, c, v, found)
}

// checkDeletable also looks at Pods that are not ebb's: the server would accept the delete of a
// claim in use, and carry it out once that Pod has gone.
func (p *provider) checkDeletable(ctx context.Context, c *cluster, v *model.Volume, found *claim) error {
	if err := found.own(claims, labelVolume, v.ID); err != nil {
		return err
	}
	all, _, err := list[pod](ctx, c, pods, "")
	if err != nil {
		return err
	}
	for _, user := range all {
		if slices.ContainsFunc(user.Spec.Volumes, func(m podVolume) bool { return m.PersistentVolumeClaim.ClaimName == found.Metadata.Name }) {
			return model.Refusef("claim %s is in use by Pod %s", found.Metadata.Name, user.Metadata.Name)
		}
	}
	if found.Spec.VolumeName != "" {
		if err := p.checkPolicy(ctx, c, v.Group, found); err != nil {
			return err
		}
	}
	instances, _, err := list[object](ctx, c, services, labelID) // one that is stopped has no Pod
	if err != nil {
		return err
	}
	for _, service := range instances {
		if err := volumeguard.CheckManifest(v, service.Metadata.Annotations[noteManifest]); err != nil {
			return err
		}
	}
	return nil
}
