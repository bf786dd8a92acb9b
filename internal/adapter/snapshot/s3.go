package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

const (
	s3Scheme = "s3://"
	// chunkSize is held in memory for each file that is being written. S3 takes 10,000 chunks a file.
	chunkSize  = 16 << 20
	maxRetries = 3
)

// bucket is storage in S3.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

// Check says what is wrong with a location, or nothing. It returns the key at fault too.
func Check(at model.Location) (key, problem string) {
	rest, remote := strings.CutPrefix(at.To, s3Scheme)
	name, _, _ := strings.Cut(rest, "/")
	_, badEndpoint := parseEndpoint(at.Endpoint)
	switch {
	case at.To == "":
		return "to", "it must name a folder, or s3://BUCKET/PREFIX"
	case !remote && strings.Contains(at.To, "://"):
		return "to", "the only kind of address that it takes is s3://BUCKET/PREFIX"
	case !remote && at != model.Location{To: at.To}:
		return "to", "endpoint, region and keys go only with s3://BUCKET/PREFIX"
	case remote && s3utils.CheckValidBucketName(name) != nil:
		return "to", "what follows s3:// is not the name of a bucket"
	case at.Endpoint != "" && badEndpoint != nil:
		return "endpoint", badEndpoint.Error()
	case (at.AccessKey == model.Value{}) != (at.SecretKey == model.Value{}):
		return "secretKey", "accessKey and secretKey go together"
	case at.SecretKey.Text != "":
		return "secretKey", "as text it would be stored, and shown in plans: write {secretFile: PATH} or {secretEnv: NAME}"
	}
	return "", ""
}

func parseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
		return nil, errors.New("an endpoint is https://HOST or https://HOST:PORT")
	}
	return u, nil
}

// openBucket takes what the location leaves out from the variables and the file that AWS's own tools read.
func openBucket(at model.Location, resolve func(model.Value) (string, error)) (*bucket, error) {
	endpoint, err := parseEndpoint(cmp.Or(at.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	if at.SecretKey != (model.Value{}) {
		access, errAccess := resolve(at.AccessKey)
		secret, errSecret := resolve(at.SecretKey)
		if err := errors.Join(errAccess, errSecret); err != nil {
			return nil, err
		}
		keys = credentials.NewStaticV4(access, secret, "")
	}
	b := &bucket{}
	b.name, b.prefix, _ = strings.Cut(strings.TrimPrefix(at.To, s3Scheme), "/")
	b.prefix = strings.TrimLeft(path.Join("/", b.prefix)+"/", "/")
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: cmp.Or(at.Region, os.Getenv("AWS_REGION")), MaxRetries: maxRetries,
	})
	return b, err
}

func (b *bucket) put(ctx context.Context, name string, write func(io.Writer) error) error {
	from, to := io.Pipe()
	var writing sync.WaitGroup
	var unwritten error
	writing.Go(func() {
		unwritten = panics.Catch(func() error { return write(to) })
		if errors.Is(unwritten, io.EOF) || errors.Is(unwritten, io.ErrUnexpectedEOF) { // the client would take it for the end
			unwritten = errors.New(unwritten.Error())
		}
		to.CloseWithError(unwritten)
	})
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, from, -1, minio.PutObjectOptions{PartSize: chunkSize, SendContentMd5: true, DisableContentSha256: true})
	if err != nil {
		err = fmt.Errorf("cannot write to S3: %w", err)
	}
	from.CloseWithError(err)
	writing.Wait()
	return cmp.Or(unwritten, err)
}

func (b *bucket) open(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fs.ErrNotExist
	}
	return body, err
}

func (b *bucket) list(ctx context.Context, below string) (names []string, err error) {
	if below != "" {
		below += "/"
	}
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + below, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		names = append(names, strings.TrimPrefix(object.Key, b.prefix))
	}
	return names, ctx.Err()
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{})
}
