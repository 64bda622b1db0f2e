"""ByzFL's own clients, server and attacker, in the loop of its DSGD benchmark."""

import importlib
import importlib.util
import sys

import torch
from mnist_setting import TRAINING
from torch.utils.data import DataLoader, TensorDataset

# ByzFL's own __init__ imports torchvision, which these parts do not need.
sys.modules["byzfl"] = importlib.util.module_from_spec(importlib.util.find_spec("byzfl"))
byzfl = importlib.import_module("byzfl.fed_framework")

NAMES = {
    "fedavg": "Average",
    "trimmed-mean": "TrMean",
    "rfa": "GeometricMedian",
    "ndc": "Clipping",
    "arc": "ARC",
    "nnm": "NNM",
    None: "NoAttack",
    "ipm": "SignFlipping",
    "ipm-tuned": "Optimal_InnerProductManipulation",
    "alie-tuned": "Optimal_ALittleIsEnough",
}


def network(seed):
    """ByzFL's own module, with the weights that both sides start from."""
    torch.manual_seed(seed)
    return byzfl.cnn_mnist()


def loader(images, labels, **options):
    return DataLoader(TensorDataset(torch.tensor(images[:, None]), torch.tensor(labels)), **options)


def rules(method, f):
    *before, last = ({"name": NAMES[each], "parameters": {"f": f}} for each in method.split("+"))
    return {"aggregator_info": last, "pre_agg_list": before}


def train(clients, test, method, attack, f, rounds, seed, device):
    """The test accuracy after so many rounds. Nothing else is evaluated, logged or saved."""
    shared = {
        "model_name": "cnn_mnist",
        "device": device,
        "optimizer_name": "SGD",
        "learning_rate": TRAINING["learning_rate"],
        "weight_decay": TRAINING["weight_decay"],
        "milestones": [],
        "learning_rate_decay": 1.0,
    }
    each_client = shared | {
        "loss_name": "NLLLoss",
        "LabelFlipping": False,
        "nb_labels": 10,
        "momentum": TRAINING["momentum"],
        "store_per_client_metrics": False,
    }
    start = network(seed).state_dict()
    batches = (loader(*each, batch_size=TRAINING["batch_size"], shuffle=True) for each in clients)
    honest = [byzfl.Client(each_client | {"training_dataloader": each}) for each in batches]
    server = byzfl.Server(
        shared | rules(method, f) | {"test_loader": loader(*test, batch_size=128)}
    )
    server.set_model_state(start)
    attacker = byzfl.ByzantineClient(
        {"name": NAMES[attack], "f": f, "parameters": rules(method, f) | {"f": f}}
    )
    for _ in range(rounds):
        state = server.get_dict_parameters()
        for client in honest:
            client.set_model_state(state)
            client.compute_gradients()
        gradients = [client.get_flat_gradients_with_momentum() for client in honest]
        server.update_model_with_gradients(gradients + attacker.apply_attack(gradients))
    return server.compute_test_accuracy()
