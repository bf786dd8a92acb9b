# One machine. ebb applies this module once for each instance, with a state of its own.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

variable "region" { type = string }
variable "image" { type = string }

# ebb sets these.
variable "ebb_id" { type = string }
variable "ebb_name" { type = string }
variable "ebb_number" { type = number }
variable "ebb_revision" { type = string }
variable "ebb_init" { type = string }
variable "ebb_shared" { type = object({ subnets = list(string), security_group = string }) }

provider "aws" {
  region = var.region
}

resource "aws_instance" "vm" {
  ami                    = var.image
  instance_type          = "t3.small"
  subnet_id              = element(var.ebb_shared.subnets, var.ebb_number)
  vpc_security_group_ids = [var.ebb_shared.security_group]
  user_data              = var.ebb_init
  tags                   = { Name = var.ebb_name, "ebb.id" = var.ebb_id, "ebb.revision" = var.ebb_revision }
}

output "address" { value = aws_instance.vm.private_ip }
output "zone" { value = aws_instance.vm.availability_zone }
