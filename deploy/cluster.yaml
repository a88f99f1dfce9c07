# Ray's cluster launcher, for machines of your own that you reach by SSH. All need python3.14;
# the patch release may differ. Fill in the addresses and the user; then, from
# the top of the checkout:
#     ray get-auth-token --generate
#     ray up deploy/cluster.yaml
#     ray exec deploy/cluster.yaml 'p2prec run --attack pamn --address 192.0.2.1:6379'
# `ray up` returns once every worker has joined.
cluster_name: p2prec

provider:
  type: local
  head_ip: 192.0.2.1
  worker_ips: [192.0.2.2, 192.0.2.3]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519

file_mounts:
  ~/p2prec-source: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: [.git, .venv, runs]

setup_commands:
  - ~/p2prec-source/deploy/install.sh ~/p2prec ~/p2prec-source
  - grep -qs p2prec/bin ~/.bashrc || echo 'export PATH=~/p2prec/bin:$PATH' >> ~/.bashrc

# A node lasts as long as its command, so that is detached; `grep` waits for its one line.
head_start_ray_commands:
  - >-
    setsid --fork ~/p2prec/bin/python -m p2prec.runtime.node --ip 192.0.2.1
    --autoscaling-config="$HOME/ray_bootstrap_config.yaml"
    2> ~/p2prec/node.log < /dev/null | grep -m 1 'Ray is up'

worker_start_ray_commands:
  - >-
    setsid --fork ~/p2prec/bin/python -m p2prec.runtime.node --join "$RAY_HEAD_IP:6379"
    2> ~/p2prec/node.log < /dev/null | grep -m 1 'Ray is up'
