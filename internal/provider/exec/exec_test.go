package exec

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/providertest"
)

// cloud configures the provider with testdata/cloud, and lets change replace some of its commands.
func cloud(t *testing.T, change func(*settings)) providertest.Config {
	script, err := filepath.Abs("testdata/cloud")
	if err != nil {
		t.Fatal(err)
	}
	verb := func(name string) *model.Command { return &model.Command{Command: []string{"sh", script, name}} }
	s := settings{verb("create"), verb("list"), verb("stop"), verb("start"), verb("destroy"), verb("deleteVolume")}
	change(&s)
	text, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	disks := providertest.Folders(func(v *model.Volume) string { return filepath.Join(v.Dir, "disks", v.ID) })
	disks.Opaque = true
	return providertest.Config{Type: "exec", New: New, Settings: string(text), Volumes: disks}
}

func shell(script string) *model.Command {
	return &model.Command{Command: []string{"sh", "-c", script}}
}

func TestConformance(t *testing.T) { providertest.Run(t, cloud(t, func(*settings) {})) }

func TestCommandsGetSecretsAndProperties(t *testing.T) {
	t.Setenv("CLOUD_TOKEN", "s3cret")
	c := cloud(t, func(s *settings) {
		s.DeleteVolume = shell(`echo "$TOKEN $EBB_VOLUME_ID $(cat)" >got`)
		s.DeleteVolume.Env = map[string]model.Value{"TOKEN": {SecretEnv: "CLOUD_TOKEN"}}
	})
	c.Prepare = func(_ *testing.T, g *model.GroupSpec) { g.Properties = json.RawMessage(`{"region":"north"}`) }
	r := providertest.NewRig(t, c)
	v := r.Volume(r.Record(), "data")
	if err := r.DeleteVolume(v); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(filepath.Join(v.Dir, "got"))
	if want := "s3cret " + v.ID + ` {"properties":{"region":"north"}}` + "\n"; string(got) != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestFailuresSayWhy(t *testing.T) {
	r := providertest.NewRig(t, cloud(t, func(s *settings) {
		s.Create = shell("echo out of quota >&2; exit 3")
		s.Stop = shell("sleep 600")
		s.Stop.Timeout = model.Duration(50 * time.Millisecond)
	}))
	s := r.Record()
	if err := r.Call(r.Create, s); err == nil || err.Error() != "create exited with 3: out of quota" {
		t.Errorf("create: %v", err)
	}
	if err := r.Call(r.Provider.Stop, s); err == nil || !strings.Contains(err.Error(), "timeout of 50ms") {
		t.Errorf("stop: %v", err)
	}
}

func TestDescribe(t *testing.T) {
	s := settings{Create: &model.Command{Command: []string{"make"}, Where: model.OnHost}, Stop: shell("true")}
	g := &model.GroupSpec{Volumes: map[string]model.VolumeSpec{"data": {}}, Units: []model.UnitSpec{{Name: "web"}}}
	var keys []string
	for _, p := range s.Describe(g).Problems {
		keys = append(keys, p.Key)
	}
	if want := []string{"provider.create.where", "provider.list", "provider.destroy", "provider.deleteVolume", "units"}; !slices.Equal(keys, want) {
		t.Errorf("refused %v, want %v", keys, want)
	}
	if !g.Traits.CanStop || g.Traits.CanStart {
		t.Errorf("traits: %+v", g.Traits)
	}
}
