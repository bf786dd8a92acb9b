package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"example.com/ebb/internal/core/model"
)

// The labels and annotations of what ebb makes.
const (
	ownPrefix     = "ebb/"
	labelStack    = ownPrefix + "stack"
	labelGroup    = ownPrefix + "group"
	labelID       = ownPrefix + "id"
	labelName     = ownPrefix + "name"
	labelRevision = ownPrefix + "revision"
	labelVolume   = ownPrefix + "volume"
	noteManifest  = ownPrefix + "manifest"
	noteUnits     = ownPrefix + "units"
	noteFiles     = ownPrefix + "files"
)

// kind is a type of object. The dynamic client and a few small structs stand in for the generated
// API types, which would double the size of the binary.
type kind string

const (
	pods     kind = "Pod"
	services kind = "Service"
	secrets  kind = "Secret"
	claims   kind = "PersistentVolumeClaim"
	budgets  kind = "PodDisruptionBudget"
	volumes  kind = "PersistentVolume"
	classes  kind = "StorageClass"
)

func (k kind) resource() schema.GroupVersionResource {
	r := schema.GroupVersionResource{Version: "v1", Resource: strings.ToLower(string(k)) + "s"}
	switch k {
	case budgets:
		r.Group = "policy"
	case classes:
		r.Group, r.Resource = "storage.k8s.io", "storageclasses"
	}
	return r
}

// object is what all kinds have in common.
type object struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
}

func (o *object) going() bool { return o.Metadata.DeletionTimestamp != nil }

// fields is the body of an object that is sent.
type fields = map[string]any

func (c *cluster) api(k kind) dynamic.ResourceInterface {
	if k == volumes || k == classes {
		return c.client.Resource(k.resource())
	}
	return c.client.Resource(k.resource()).Namespace(c.Namespace)
}

func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// get returns nil for an object that does not exist.
func get[T any](ctx context.Context, c *cluster, k kind, name string) (*T, error) {
	found, err := c.api(k).Get(ctx, name, metav1.GetOptions{})
	switch {
	case isGone(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read %s %s: %w", k, name, err)
	}
	var into T
	return &into, convert(found, &into)
}

// isGone tells the API server's word that an object does not exist from a 404 of a proxy.
func isGone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

func list[T any](ctx context.Context, c *cluster, k kind, selector string) (items []T, version string, err error) {
	found, err := c.api(k).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, "", fmt.Errorf("cannot list %s: %w", k.resource().Resource, err)
	}
	items = make([]T, len(found.Items))
	for i := range items {
		if err := convert(&found.Items[i], &items[i]); err != nil {
			return nil, "", err
		}
	}
	return items, found.GetResourceVersion(), nil
}

// create makes an object unless one of that name exists. An unknown field is an error.
func (c *cluster) create(ctx context.Context, k kind, meta metav1.ObjectMeta, body fields) error {
	body["apiVersion"], body["kind"], body["metadata"] = k.resource().GroupVersion().String(), k, meta
	var sent unstructured.Unstructured
	err := convert(body, &sent)
	if err == nil {
		_, err = c.api(k).Create(ctx, &sent, metav1.CreateOptions{FieldManager: "ebb", FieldValidation: metav1.FieldValidationStrict})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("cannot create %s %s: %w", k, meta.Name, err)
	}
	return nil
}

// patch merges fields into the very object that was read: the server refuses to change a UID.
func (c *cluster) patch(ctx context.Context, k kind, o *object, meta, body fields) error {
	meta["uid"], body["metadata"] = o.Metadata.UID, meta
	data, err := json.Marshal(body)
	if err == nil {
		_, err = c.api(k).Patch(ctx, o.Metadata.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: "ebb"})
	}
	if err != nil {
		return fmt.Errorf("cannot update %s %s: %w", k, o.Metadata.Name, err)
	}
	return nil
}

// remove deletes the very object that was read, and not a later one of the same name.
func (c *cluster) remove(ctx context.Context, k kind, o *object, graceSeconds *int64) error {
	err := c.api(k).Delete(ctx, o.Metadata.Name, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(o.Metadata.UID)), GracePeriodSeconds: graceSeconds,
	})
	if err != nil && !isGone(err) {
		return fmt.Errorf("cannot delete %s %s: %w", k, o.Metadata.Name, err)
	}
	return nil
}

// own refuses an object that has the name of one of ebb's and not its label.
func (o *object) own(k kind, label, id string) error {
	if o.Metadata.Labels[label] != id {
		return model.Refusef("%s %s lacks the label %s=%s, so it is not ebb's", k, o.Metadata.Name, label, id)
	}
	return nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// nameOf returns the name of an instance's Pod, Service, Secret and budget. It is one DNS label.
func nameOf(in *model.Instance) string {
	name := notInName.ReplaceAllString(strings.ToLower(in.Group.Stack()+"-"+in.Name), "-")
	if name[0] < 'a' {
		name = "ebb-" + name
	}
	return fmt.Sprintf("%.50s-%.10s", name, in.ID)
}

func claimName(volumeID string) string { return "ebb-" + volumeID }

// nameLabel cuts an instance's name to the length of a label's value.
func nameLabel(name string) string { return strings.TrimRight(fmt.Sprintf("%.63s", name), "-_.") }

func metaOf(in *model.Instance) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: nameOf(in), Labels: map[string]string{
		labelStack: in.Group.Stack(), labelGroup: in.Group.Name(), labelID: in.ID, labelName: nameLabel(in.Name), labelRevision: in.Revision,
	}}
}

func selectorOf(group model.GroupKey) string {
	return labelStack + "=" + group.Stack() + "," + labelGroup + "=" + group.Name()
}
