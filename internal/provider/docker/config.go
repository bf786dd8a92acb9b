package docker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// hubServer is the name under which docker login keeps the credentials for Docker Hub.
const hubServer = "https://index.docker.io/v1/"

func configDir() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
}

func readConfig(dir string) (*configfile.ConfigFile, error) {
	file := filepath.Join(dir, "config.json")
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := parseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", file, err)
	}
	return config, nil
}

// parseConfig leaves the logins encoded. With config.Load, one damaged login would fail every pull.
func parseConfig(data []byte) (*configfile.ConfigFile, error) {
	config := configfile.New("")
	text := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))
	if err := json.NewDecoder(text).Decode(config); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return config, nil
}

// contextHost returns the daemon that the docker CLI would use without DOCKER_HOST.
func contextHost(dir string) (string, error) {
	config, err := readConfig(dir)
	if err != nil {
		return "", err
	}
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
	if name == "default" {
		return client.DefaultDockerHost, nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	data, err := os.ReadFile(filepath.Join(dir, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte(name))), "meta.json"))
	if err == nil {
		err = json.Unmarshal(data, &meta)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the Docker context %s: %w", name, err)
	}
	return meta.Endpoints.Docker.Host, nil
}

// credentialsFor returns the controller's login to an image's registry, as the Engine API takes it.
func (p *provider) credentialsFor(ctx context.Context, image string) (string, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", fmt.Errorf("cannot pull %s: %w", image, err)
	}
	server := reference.Domain(named)
	if server == "docker.io" {
		server = hubServer
	}
	config, err := readConfig(configDir())
	if err != nil {
		return "", err
	}
	var login registry.AuthConfig
	if helper := cmp.Or(config.CredentialHelpers[server], config.CredentialsStore); helper != "" {
		login, err = p.askHelper(ctx, "docker-credential-"+helper, server)
	} else {
		login, err = storedLogin(config, server)
	}
	if err != nil || login == (registry.AuthConfig{}) {
		return "", err
	}
	login.ServerAddress = server
	data, err := json.Marshal(login)
	return base64.URLEncoding.EncodeToString(data), err
}

// storedLogin returns the login that the file itself holds for a server.
func storedLogin(config *configfile.ConfigFile, server string) (registry.AuthConfig, error) {
	key := server
	if _, exact := config.AuthConfigs[key]; !exact {
		key = credentials.ConvertToHostname(server)
	}
	stored, err := credentials.NewFileStore(config).Get(key)
	if err != nil {
		return registry.AuthConfig{}, err
	}
	// Loading decodes the logins that a config already has.
	only := configfile.New("")
	only.AuthConfigs[server] = stored
	if only.LoadFromReader(strings.NewReader("{}")) != nil {
		return registry.AuthConfig{}, fmt.Errorf("the stored login for %s is damaged: run docker login again", server)
	}
	login := only.AuthConfigs[server]
	return registry.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken}, nil
}

// askHelper runs a credential helper itself, since credentials.NewNativeStore cannot end one that hangs.
func (p *provider) askHelper(ctx context.Context, helper, server string) (registry.AuthConfig, error) {
	out, err := p.env.Runner.Run(ctx, command.Request{Exec: model.Exec{Args: []string{helper, "get"}, Stdin: []byte(server)}})
	if err != nil {
		return registry.AuthConfig{}, err
	}
	if out.Code != 0 {
		// Helpers print their errors on standard output.
		if strings.Contains(string(out.Stdout), "credentials not found") {
			return registry.AuthConfig{}, nil
		}
		out.Stderr = append(out.Stderr, out.Stdout...)
		return registry.AuthConfig{}, command.Failure(helper, out)
	}
	var answer struct{ Username, Secret string }
	switch {
	case json.Unmarshal(out.Stdout, &answer) != nil:
		return registry.AuthConfig{}, fmt.Errorf("%s did not print a login", helper)
	case answer.Username == "<token>":
		return registry.AuthConfig{IdentityToken: answer.Secret}, nil
	}
	return registry.AuthConfig{Username: answer.Username, Password: answer.Secret}, nil
}
