package bucket

// The list prices of S3 Standard in AWS's us-east-1, in dollars. A listing costs as
// much as a PUT, and deleting is free.
const (
	DollarsPerThousandPUTs = 0.005
	DollarsPerThousandGETs = 0.0004
)
