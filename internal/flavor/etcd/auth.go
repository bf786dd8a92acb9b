package etcd

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"
)

// loginError says that a member answered, and that ebb could not log in to it.
type loginError struct{ cause error }

func (e *loginError) Error() string { return "cannot log in: " + plain(e.cause) }

// beneathLogin returns the cause of a failed login, and any other error as it is.
func beneathLogin(err error) error {
	if login := (*loginError)(nil); errors.As(err, &login) {
		return login.cause
	}
	return err
}

func wantsLogin(err error) bool {
	return is(err, rpctypes.ErrUserEmpty, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision,
		// With client certificates, a call without a token is made as the certificate's name.
		rpctypes.ErrPermissionDenied, rpctypes.ErrUserNotFound)
}

// logIn returns a token in place of the stale one.
func (cl *client) logIn(ctx context.Context, stale string) (string, error) {
	select {
	case cl.session.login <- struct{}{}:
		defer func() { <-cl.session.login }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if token := cl.session.tokenOf(cl.owner); token != stale && token != "" {
		return token, nil
	}
	// A login needs a quorum. This makes a member without a leader say so at once.
	ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
	var answer *pb.AuthenticateResponse
	var err error
	for _, password := range cl.passwords {
		answer, err = pb.NewAuthClient(cl.ClientConn).Authenticate(ctx, &pb.AuthenticateRequest{Name: cl.user, Password: password})
		if !is(err, rpctypes.ErrAuthFailed) {
			break
		}
	}
	if err == nil {
		err = cl.checkCluster(answer)
	}
	if err != nil {
		return "", err
	}
	cl.session.setToken(answer.Token, cl.owner)
	return answer.Token, nil
}

// isOpen reports whether the cluster has authentication off. Finding that it is on costs a login,
// and the token then stands as the evidence.
func (cl *client) isOpen(ctx context.Context) (bool, error) {
	if cl.user == "" || cl.session.tokenOf(cl.owner) != "" {
		return cl.user == "", nil
	}
	_, err := cl.logIn(ctx, "")
	switch {
	case is(err, rpctypes.ErrAuthNotEnabled):
		return true, nil
	case err != nil:
		return false, &loginError{err}
	}
	return false, nil
}

// enableAuth makes ebb's user an administrator and turns authentication on. etcd demands a user
// named root; where ebb's has another name, root gets no password and cannot log in with one.
func (cl *client) enableAuth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	auth := pb.NewAuthClient(cl)
	if _, err := auth.RoleAdd(ctx, &pb.AuthRoleAddRequest{Name: rootUser}); err != nil && !is(err, rpctypes.ErrRoleAlreadyExist) {
		return fmt.Errorf("cannot add the role root: %s", plain(err))
	}
	users := []*pb.AuthUserAddRequest{{Name: cl.user, Password: cl.passwords[0], Options: &authpb.UserAddOptions{}}}
	if cl.user != rootUser {
		users = append(users, &pb.AuthUserAddRequest{Name: rootUser, Options: &authpb.UserAddOptions{NoPassword: true}})
	}
	for _, user := range users {
		_, err := auth.UserAdd(ctx, user)
		if is(err, rpctypes.ErrUserAlreadyExist) && user.Name == cl.user {
			// Turning authentication on with an unknown password would lock ebb out.
			_, err = auth.UserChangePassword(ctx, &pb.AuthUserChangePasswordRequest{Name: user.Name, Password: user.Password})
		}
		if err == nil || is(err, rpctypes.ErrUserAlreadyExist) {
			_, err = auth.UserGrantRole(ctx, &pb.AuthUserGrantRoleRequest{User: user.Name, Role: rootUser})
		}
		if err != nil {
			return fmt.Errorf("cannot add the user %s: %s", user.Name, plain(err))
		}
	}
	if _, err := auth.AuthEnable(ctx, &pb.AuthEnableRequest{}); err != nil {
		return fmt.Errorf("cannot turn authentication on: %s", plain(err))
	}
	return nil
}
