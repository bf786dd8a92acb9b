# What the machines share. ebb applies it before the first, and destroys it after the last.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

variable "region" { type = string }
variable "vpc" { type = string }

# ebb sets these.
variable "ebb_stack" { type = string }
variable "ebb_group" { type = string }

provider "aws" {
  region = var.region
}

data "aws_vpc" "this" {
  id = var.vpc
}

data "aws_subnets" "all" {
  filter {
    name   = "vpc-id"
    values = [var.vpc]
  }
}

resource "aws_security_group" "members" {
  name_prefix = "${var.ebb_stack}-${var.ebb_group}-"
  vpc_id      = var.vpc

  dynamic "ingress" {
    for_each = [22, 2379, 2380]
    content {
      protocol    = "tcp"
      from_port   = ingress.value
      to_port     = ingress.value
      cidr_blocks = [data.aws_vpc.this.cidr_block]
    }
  }

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = [data.aws_vpc.this.cidr_block]
  }
}

output "subnets" { value = sort(data.aws_subnets.all.ids) }
output "security_group" { value = aws_security_group.members.id }
