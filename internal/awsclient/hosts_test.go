package awsclient_test

import (
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyendpoints "github.com/aws/smithy-go/endpoints"
)

// Operators copy these into egress rules, and a new SDK can change them. Resolving makes no call.
func TestTheManualListsTheHostsThatTheSDKChooses(t *testing.T) {
	const region, account, owner = "eu-west-1", "123456789012", "210987654321"
	manual, err := os.ReadFile("../../docs/accounts.md")
	if err != nil {
		t.Fatal(err)
	}
	placeholders := strings.NewReplacer(region, "REGION", account, "ACCOUNT", owner, "OWNER")
	wantListed := func(endpoint smithyendpoints.Endpoint, err error) {
		t.Helper()
		if host := placeholders.Replace(endpoint.URI.Host); err != nil || !strings.Contains(string(manual), "`"+host+"`") {
			t.Errorf("docs/accounts.md lacks %s (%v)", host, err)
		}
	}

	for _, mode := range []string{"preferred", "disabled"} {
		for _, operation := range []string{"control", "data"} {
			byName := kinesis.EndpointParameters{
				Region: new(region), AccountId: new(account), AccountIdEndpointMode: &mode, OperationType: &operation,
			}
			wantListed(kinesis.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), byName))

			byARN := byName
			byARN.StreamARN = new("arn:aws:kinesis:" + region + ":" + owner + ":stream/events")
			endpoint, err := kinesis.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), byARN)
			wantListed(endpoint, err)
			if !strings.HasPrefix(endpoint.URI.Host, owner) {
				t.Errorf("in mode %s, a stream's ARN leads to %s", mode, endpoint.URI.Host)
			}
		}
		table := dynamodb.EndpointParameters{Region: new(region), AccountId: new(account), AccountIdEndpointMode: &mode}
		wantListed(dynamodb.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), table))
	}
	wantListed(sts.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), sts.EndpointParameters{Region: new(region)}))
}
